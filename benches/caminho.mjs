// The shapes `catalog` and `chain` of pipeline.rs, on the npm package caminho. From the repository's root:
//
//   dir=$(mktemp -d) && cp benches/caminho.mjs "$dir" && cd "$dir"
//   npm install caminho@1 typescript @types/node@20 @biomejs/biome
//   npx tsc --noEmit --strict --allowJs --checkJs --module nodenext --types node caminho.mjs
//   npx biome lint --error-on-warnings caminho.mjs
//   node caminho.mjs catalog && node caminho.mjs chain

import assert from "node:assert/strict";
import process from "node:process";
import { fromGenerator } from "caminho";

/** @typedef {import("caminho").ValueBag} Bag */

const ITEMS = 1_000_000;
const ROUNDS = 5;

/** @returns {AsyncGenerator<number>} */
async function* ids() {
  for (let id = 0; id < ITEMS; id++) {
    yield id;
  }
}

const source = () => fromGenerator({ fn: ids, provides: "id" }, { maxItemsFlowing: 1024 });

/** @returns {Promise<number>} */
async function catalog() {
  let sum = 0;
  await source()
    .parallel([
      { fn: async (/** @type {Bag} */ bag) => bag.id * 3, provides: "price", maxConcurrency: 20 },
      { fn: async (/** @type {Bag} */ bag) => bag.id % 10, provides: "specs", maxConcurrency: 20 },
    ])
    // A filter's argument differs between releases, so the batch leaves these items out.
    .pipe({
      fn: async (/** @type {Bag[]} */ bags) => {
        for (const bag of bags) {
          sum += bag.specs === 0 ? 0 : bag.price;
        }
      },
      batch: { maxSize: 50, timeoutMs: 100 },
      maxConcurrency: 2,
    })
    .run();
  return sum;
}

/** @returns {Promise<number>} */
async function chain() {
  let sum = 0;
  await source()
    .pipe({ fn: async (/** @type {Bag} */ bag) => bag.id + 1, provides: "one", maxConcurrency: 64 })
    .pipe({ fn: async (/** @type {Bag} */ bag) => bag.one + 1, provides: "two", maxConcurrency: 8 })
    .pipe({
      fn: async (/** @type {Bag} */ bag) => {
        sum += bag.two + 1;
      },
      maxConcurrency: 32,
    })
    .run();
  return sum;
}

/** @type {Map<string | undefined, { run: () => Promise<number>, worth: (id: number) => number }>} */
const shapes = new Map([
  ["catalog", { run: catalog, worth: (id) => (id % 10 === 0 ? 0 : id * 3) }],
  ["chain", { run: chain, worth: (id) => id + 3 }],
]);

const name = process.argv[2];
const shape = shapes.get(name);
assert(shape, "name a shape: catalog or chain");

let expected = 0;
for (let id = 0; id < ITEMS; id++) {
  expected += shape.worth(id);
}
let fastest = Number.POSITIVE_INFINITY;
for (let round = 0; round < ROUNDS; round++) {
  const started = performance.now();
  assert.equal(await shape.run(), expected);
  fastest = Math.min(fastest, performance.now() - started);
}
const peakMegabytes = (process.resourceUsage().maxRSS * 1024) / 1e6;
console.log(`${name}: ${Math.round((ITEMS * 1000) / fastest)} items/s, peak ${peakMegabytes.toFixed(1)} MB`);
