//! Protobuf and gRPC, by the names in a descriptor set.

use prost::Message;
use prost_types::field_descriptor_proto::Type;
use prost_types::{
    DescriptorProto, FieldDescriptorProto, FileDescriptorProto, FileDescriptorSet, MethodDescriptorProto,
    ServiceDescriptorProto,
};
use tower_replay::Redaction;
use tower_replay::run::http::Request;

use crate::support::*;

#[derive(Clone, PartialEq, Message)]
pub(crate) struct Order {
    #[prost(string, tag = "1")]
    name: String,
    #[prost(string, tag = "2")]
    password: String,
    #[prost(int32, tag = "3")]
    pin: i32,
    #[prost(message, optional, boxed, tag = "4")]
    customer: Option<Box<Order>>,
    /// Newer than the descriptors.
    #[prost(string, tag = "9")]
    unknown: String,
}

pub(crate) fn order() -> Order {
    let customer = Order { name: "Pip Thistlewood".into(), ..Order::default() };
    Order {
        name: "Tea".into(),
        password: "k3j5h2g8f1".into(),
        pin: -16384,
        customer: Some(customer.into()),
        unknown: "x".into(),
    }
}

pub(crate) fn with_descriptors() -> Redaction {
    let fields =
        [("name", Type::String), ("password", Type::String), ("pin", Type::Int32), ("customer", Type::Message)];
    let field = |((name, kind), number): ((&str, Type), i32)| FieldDescriptorProto {
        name: Some(name.into()),
        number: Some(number),
        r#type: Some(kind.into()),
        type_name: Some(".shop.Order".into()),
        ..Default::default()
    };
    let message = DescriptorProto {
        name: Some("Order".into()),
        field: fields.into_iter().zip(1..).map(field).collect(),
        ..Default::default()
    };
    let order = Some(".shop.Order".to_owned());
    let method = MethodDescriptorProto {
        name: Some("Place".into()),
        input_type: order.clone(),
        output_type: order,
        ..Default::default()
    };
    let service = ServiceDescriptorProto { name: Some("Orders".into()), method: vec![method], options: None };
    let file = FileDescriptorProto {
        package: Some("shop".into()),
        message_type: vec![message],
        service: vec![service],
        ..Default::default()
    };
    Redaction::new().protobuf_descriptors(&FileDescriptorSet { file: vec![file] }.encode_to_vec()).unwrap()
}

pub(crate) fn framed(message: &[u8]) -> Vec<u8> {
    [&[0][..], &(message.len() as u32).to_be_bytes(), message].concat()
}

#[track_caller]
fn check(after: &[u8]) {
    let decoded = Order::decode(after).unwrap();
    assert!(decoded.name == "Tea" && decoded.password.len() == 10 && decoded.unknown.is_empty(), "{decoded:?}");
    assert!(decoded.password != order().password && decoded.customer != order().customer, "{decoded:?}");
    assert!(decoded.pin < 0 && decoded.pin != order().pin, "{decoded:?}");
    assert_eq!(decoded.encode_to_vec(), after, "a handler that passes it on gives the same bytes");
}

#[test]
fn grpc_messages_are_redacted_by_the_names_of_their_fields() {
    let sent = Request {
        uri: "/shop.Orders/Place".into(),
        ..post("application/grpc", framed(&order().encode_to_vec()).repeat(2))
    };
    // Opting in does not turn the rules off.
    let run = served(sent).redacted_by(&with_descriptors().keep_bodies_of_type("application/grpc*"));
    let after = &request(&run).body.bytes;
    let first = &after[5..after.len() / 2];
    check(first);
    assert_eq!(*after, framed(first).repeat(2));
}

#[test]
fn plain_protobuf_goes_by_its_route_or_its_content_type() {
    let redaction = with_descriptors().protobuf_route("/orders", "shop.Order", "shop.Order").unwrap();
    for (uri, content_type) in [("/orders", "application/x-protobuf"), ("/", "application/protobuf; proto=shop.Order")]
    {
        let run =
            served(Request { uri: uri.into(), ..post(content_type, order().encode_to_vec()) }).redacted_by(&redaction);
        check(&request(&run).body.bytes);
    }
}

#[test]
fn grpc_without_descriptors_is_withheld_with_the_remedy() {
    let run = served(post("application/grpc", framed(&order().encode_to_vec()))).redacted();
    assert!(request(&run).body.bytes.is_empty() && run.omitted[0].reason.contains("protobuf_descriptors"));
}

#[test]
fn bad_descriptors_are_errors_that_name_the_cause() {
    assert!(
        Redaction::new().protobuf_descriptors(b"syntax = 3").unwrap_err().to_string().contains("FileDescriptorSet")
    );
    assert!(
        with_descriptors()
            .protobuf_route("/", "shop.Order", "shop.Bill")
            .unwrap_err()
            .to_string()
            .contains("shop.Bill")
    );
}
