//! Works out why a schedule cannot go on.

use foldhash::HashMap;

use super::divergence::Divergence;
use super::divergence_kind::DivergenceKind;
use super::events::{Kind, is_instant};
use super::matching::Diagnosing;
use super::pool::Group;
use super::state::{Mismatch, Schedule, Waiter};
use crate::run::narration::{Brief, Signature};
use crate::run::{Answer, Part, Step, StepKind};

impl Diagnosing for Schedule {
    fn has_diverged(&self) -> bool {
        self.mismatch.is_some()
    }

    fn may_end(&self) -> bool {
        // Drops that are left once every task has ended are of steps that the flow left behind somewhere.
        self.events[self.cursor..].iter().all(|event| event.done || event.kind == Kind::Drop)
    }

    fn may_vary(&self) -> bool {
        // A command that was ready at once may have won a `select!` and left no trace of it.
        let may_have_won = |step: &Step| step.instant && step.kind == StepKind::Command;
        // An unmatched request has the name and the arguments of the step that is due, but another source line.
        let has_moved = |key| self.waiters.iter().any(|waiter| waiter.holds.is_none() && waiter.key == key);
        let due = self.events.get(self.cursor).filter(|event| event.kind == Kind::Begin);
        // A poll that left no event may have been for one of tokio's timers. Try 1 looks for such a timer, and
        // there are no more tries unless it finds one.
        let has_silent_polls = || self.events.windows(2).any(|pair| pair[1].poll > pair[0].poll + 1);
        // Only in try 0 is a timer of no length up at once, as an `interval`'s first tick is. Live, the thread may have
        // been busy until a command had its answer too.
        let may_have_ticked = || self.tie_break.number == 0 && self.run.steps.iter().any(|step| !is_instant(step));
        self.has_races
            || may_have_ticked()
            || (self.tie_break.number != 1 && has_silent_polls())
            || self.saw_race
            || self.run.steps.iter().any(may_have_won)
            || due.is_some_and(|due| has_moved(self.slots[due.step].key))
    }

    fn divergence(&self, has_ended: bool) -> Divergence {
        let divergence = match self.mismatch {
            Some(Mismatch::Omitted(waiter)) => self.omitted(&self.waiters[waiter]),
            Some(Mismatch::Dropped(waiter)) => {
                let asked = &self.waiters[waiter].asked;
                Divergence::at(
                    DivergenceKind::Race,
                    asked,
                    format_args!("the code dropped `{asked}`, which finished in the recording"),
                )
            }
            Some(Mismatch::Unmatched(waiter)) => self.blocked(&[&self.waiters[waiter]], has_ended),
            None => {
                let waiting: Vec<_> =
                    self.waiters.iter().filter(|waiter| waiter.holds.is_none() && !waiter.gone).collect();
                self.blocked(&waiting, has_ended)
            }
        };
        self.in_context(divergence)
    }

    fn in_context(&self, divergence: Divergence) -> Divergence {
        let shown = self
            .run
            .steps
            .iter()
            .zip(&self.slots)
            .filter(|(step, _)| !step.kind.is_scope() && step.kind != StepKind::Join);
        let matched: Vec<_> = shown.clone().filter(|(_, slot)| slot.holder.is_some()).map(|(step, _)| step).collect();
        let is_unreached = |begin: usize| !self.events[begin].done && divergence.kind() == DivergenceKind::Missing;
        let unreached = shown.filter(|(_, slot)| !slot.span.optional && slot.span.begin.is_some_and(is_unreached));
        let unreached: Vec<_> = unreached.map(|(step, _)| step).collect();
        divergence.within(&self.run, &matched, &unreached)
    }
}

impl Schedule {
    fn omitted(&self, waiter: &Waiter) -> Divergence {
        let step = waiter.holds.map(|step| &self.run.steps[step]);
        let in_args =
            step.and_then(|step| step.omission_in(step.args.as_ref()?)).map(|reason| ("an argument of", reason));
        let in_output = || match &step?.answer {
            Answer::Output(output) => Some(("the answer to", output.omission()?)),
            _ => None,
        };
        let (what, reason) = in_args.or_else(in_output).unwrap_or_default();
        let asked = &waiter.asked;
        Divergence::omitted(format_args!("{what} `{}` at step {}", Brief(&asked.name), asked.path), &reason)
            .located(asked.location)
    }

    fn blocked(&self, waiting: &[&Waiter], has_ended: bool) -> Divergence {
        // The steps not yet asked for, by the groups that a request would find them under.
        let mut later: HashMap<Group, &Step> = HashMap::default();
        for event in self.events[self.cursor..].iter().rev().filter(|event| event.kind == Kind::Begin && !event.done) {
            let (step, key) = (&self.run.steps[event.step], self.slots[event.step].key);
            later.extend([(key.named(step.parent), step), (key.exact(step.parent, None), step)]);
        }
        if let Some(omission) =
            self.run.omitted.iter().find(|omission| omission.place == Part::LaterSteps && later.is_empty())
        {
            return Divergence::steps_omitted(&self.run, &omission.reason);
        }
        let scope = |waiter: &Waiter| waiter.parent.and_then(|parent| self.waiters[parent].holds);
        let same_call = |waiter: &Waiter| later.get(&waiter.key.exact(scope(waiter), None)).copied();
        let same_name = |waiter: &Waiter| later.get(&waiter.key.named(scope(waiter))).copied();
        let due = self.events.get(self.cursor).filter(|event| event.kind != Kind::Cut);
        let expected = due.filter(|event| event.kind == Kind::Begin).map(|event| &self.run.steps[event.step]);
        let recorded = |step: &Step| format!("- recorded  {}", Signature(&step.name, step.args.as_ref()));
        let is_expected = |step: Option<&Step>| step.zip(expected).is_some_and(|(a, b)| std::ptr::eq(a, b));

        let new = waiting.iter().filter(|waiter| same_call(waiter).is_none());
        if let Some(waiter) = new.min_by_key(|waiter| !is_expected(same_name(waiter))) {
            let asked = &waiter.asked;
            if let Some(step) = same_name(waiter) {
                let index = self.run.steps.element_offset(step);
                let differences = index.map(|index| self.differences_from(index, asked)).unwrap_or_default();
                if let Some(reason) = step.args.as_ref().and_then(|args| step.omission_in(args)) {
                    return Divergence::omitted(format_args!("an argument of `{}`", Brief(&asked.name)), &reason)
                        .located(asked.location);
                } else if !differences.is_empty() {
                    return Divergence::arguments(asked, differences);
                }
            } else {
                let headline =
                    format_args!("the code asks for `{}`, which the recording does not have here", Brief(&asked.name));
                let recorded = expected.map_or_else(|| "- recorded  no further step".to_owned(), recorded);
                return Divergence::at(DivergenceKind::Extra, asked, headline)
                    .detail(recorded)
                    .detail(format!("+ now       {asked}"));
            }
        }
        let beside = expected.and_then(|expected| waiting.iter().find(|waiter| scope(waiter) == expected.parent));
        match (due, expected, beside) {
            (_, Some(expected), Some(waiter)) => {
                let (asked, path) =
                    (&waiter.asked, same_call(waiter).or(same_name(waiter)).map_or("", |step| step.path.as_str()));
                let is_namesake = asked.name == expected.name;
                let (name, path) = (Brief(&asked.name), Brief(path));
                let what = if is_namesake { format!("a call of `{name}` that") } else { format!("`{name}`, which") };
                let headline = format_args!("the code asks for {what} the recording has later, at step {path}");
                Divergence::at(DivergenceKind::Order, asked, headline)
                    .detail(recorded(expected))
                    .detail(format!("+ now       {asked}"))
                    .passing_over(expected, is_namesake)
            }
            (_, Some(expected), None) => {
                let scope_ended = expected
                    .parent
                    .and_then(|parent| self.slots[parent].holder)
                    .is_some_and(|scope| self.waiters[scope].arrived);
                let kind = if has_ended || scope_ended || !waiting.is_empty() {
                    DivergenceKind::Missing
                } else {
                    DivergenceKind::Stuck
                };
                let verb =
                    if kind == DivergenceKind::Missing { "goes on without asking" } else { "is stuck and never asks" };
                let verb = if has_ended { "ends without asking" } else { verb };
                Divergence::at_step(
                    kind,
                    &expected.path,
                    format_args!("the flow {verb} for `{}`", Brief(&expected.name)),
                )
            }
            (Some(due), ..) if waiting.first().is_some_and(|waiter| waiter.asked.kind == StepKind::Sync) => {
                let waiter = waiting[0];
                let (name, other) = (Brief(&waiter.asked.name), Brief(&self.run.steps[due.step].name));
                let headline = format_args!("`{name}` no longer waits for `{other}`, and was recorded after it");
                Divergence::at(DivergenceKind::Order, &waiter.asked, headline)
            }
            (Some(due), ..) => {
                let step = &self.run.steps[due.step];
                let (kind, what) = match due.kind {
                    Kind::Drop => {
                        (DivergenceKind::Race, "was dropped in the recording, but the code still waits for it")
                    }
                    _ => (DivergenceKind::Stuck, "finished in the recording, but the flow is stuck in it"),
                };
                let divergence = Divergence::at_step(kind, &step.path, format_args!("`{}` {what}", Brief(&step.name)));
                match self.slots[due.step].holder {
                    Some(holder) => divergence.located(self.waiters[holder].asked.location),
                    None => divergence,
                }
            }
            (None, ..) => {
                Divergence::new(DivergenceKind::Stuck, "the flow made every recorded step, and then did not end")
            }
        }
    }
}
