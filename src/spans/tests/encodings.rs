//! The writer's own protobuf and JSON are what OpenTelemetry's crates make of its `SpanData`.

use fastrand::Rng;
use opentelemetry::trace::SpanKind;
use opentelemetry::{Array, KeyValue};
use opentelemetry_proto::tonic::trace::v1::TracesData;
use opentelemetry_proto::transform::trace::tonic::group_spans_by_resource_and_scope;
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::trace::SpanData;
use prost::Message;

use super::arbitrary;
use crate::run::{Answer, Convention};
use crate::spans::otlp::{json, protobuf};
use crate::spans::{Attribute, Head, Spans, Writer};
use crate::value::Value;

static EVERY_TYPE: Convention = Convention::new(SpanKind::Producer, |_, attributes| {
    attributes.extend([KeyValue::new("empty", ""), KeyValue::new("k".repeat(200), -1), KeyValue::new("zero", 0)]);
    attributes.extend([KeyValue::new("no", false), KeyValue::new("half", 0.5)]);
    attributes.push(KeyValue::new("list", opentelemetry::Value::Array(Array::I64(vec![1, 300]))));
});

#[derive(Default)]
struct AllForms {
    data: Vec<SpanData>,
    protobuf: Vec<u8>,
    json: Vec<u8>,
}

impl Spans for AllForms {
    fn expect(&mut self, _: usize, _: usize) {}

    fn add(&mut self, head: &Head<'_>, attributes: &[Attribute<'_>]) {
        self.data.add(head, attributes);
        protobuf::write(head, attributes, &mut self.protobuf);
        json::write(head, attributes, &mut self.json);
    }
}

#[test]
fn the_three_forms_hold_the_same_spans() {
    let resource = Resource::builder_empty().with_service_name("shop \"é\"").build();
    for seed in 0..1000 {
        let rng = &mut Rng::with_seed(seed);
        let (mut run, mut forms) = (arbitrary::run(rng), AllForms::default());
        if let Some(step) = run.steps.first_mut() {
            // Lengths on both sides of each width of a varint.
            let length = rng.choice([1 << 7, 1 << 14]).unwrap() - rng.usize(..60);
            step.answer = Answer::Output(Value::of(&"x".repeat(length)).unwrap());
            step.marks.convention = rng.bool().then_some(&EVERY_TYPE);
        }
        Writer::new(rng.choice([64, 2000, usize::MAX]).unwrap()).write_marked(run, rng.bool(), &mut forms);
        let mut expected =
            TracesData { resource_spans: group_spans_by_resource_and_scope(forms.data, &(&resource).into()) };

        let head = protobuf::Envelope::new(&resource).head(forms.protobuf.len());
        assert!([head, forms.protobuf].concat() == expected.encode_to_vec(), "seed {seed}");

        let line = json::Envelope::new(&resource).line(&[&forms.json]);
        let spans = &mut expected.resource_spans[0].scope_spans[0].spans;
        spans.iter_mut().for_each(|span| _ = span.status.take_if(|status| status.code == 0));
        assert_eq!(serde_json::from_slice::<TracesData>(&line).unwrap(), expected, "seed {seed}");
    }
}
