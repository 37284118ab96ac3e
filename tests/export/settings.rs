use tower_replay::Sampler;

use crate::peer::Peer;
use crate::support::{HTTP, builder, fail, otlp, succeed};

#[tokio::test]
async fn a_bad_variable_is_an_error_that_names_it_and_leaks_no_credentials() {
    let peer = Peer::down();
    let (secure, with_password) = (format!("https://{}", peer.address), format!("http://me:hunter2@{}", peer.address));
    for (name, value, cause) in [
        ("OTEL_EXPORTER_OTLP_PROTOCOL", "http/json", "one of http/protobuf, grpc"),
        ("OTEL_EXPORTER_OTLP_TRACES_PROTOCOL", "udp", "\"udp\""),
        ("OTEL_EXPORTER_OTLP_ENDPOINT", &peer.address.to_string(), "not a URL"),
        ("OTEL_EXPORTER_OTLP_ENDPOINT", &format!("ftp://{}", peer.address), "not a URL"),
        ("OTEL_EXPORTER_OTLP_ENDPOINT", "http://127.0.0.1:99999", "port"),
        ("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", &with_password, "credentials"),
        ("OTEL_EXPORTER_OTLP_HEADERS", "a=1,Bearer hunter2", "entry 2"),
        ("OTEL_EXPORTER_OTLP_HEADERS", "a=hunter2%0D%0Ab:c", "not a valid HTTP header"),
        ("OTEL_EXPORTER_OTLP_TIMEOUT", "10s", "milliseconds"),
        ("OTEL_EXPORTER_OTLP_COMPRESSION", "brotli", "one of gzip, none"),
        ("OTEL_EXPORTER_OTLP_INSECURE", "yes", "one of true, false"),
        ("OTEL_EXPORTER_OTLP_CERTIFICATE", "no-such.pem", "no-such.pem"),
        ("OTEL_RESOURCE_ATTRIBUTES", "team", "not key=value"),
        ("OTEL_TRACES_EXPORTER", "zipkin", "one of otlp, none"),
        ("OTEL_TRACES_SAMPLER", "sometimes", "always_on"),
        ("OTEL_TRACES_SAMPLER_ARG", "1.5", "from 0 to 1"),
        ("OTEL_TRACES_SAMPLER_ARG", "NaN", "from 0 to 1"),
        ("OTEL_SDK_DISABLED", "1", "one of true, false"),
    ] {
        let variables =
            [("OTEL_TRACES_SAMPLER", "traceidratio"), ("OTEL_EXPORTER_OTLP_ENDPOINT", &secure), (name, value)];
        let error = otlp(HTTP, peer.address, &variables).from_env().unwrap_err().to_string();
        assert!(error.starts_with(&format!("{name}: ")) && error.contains(cause), "{name}: {error}");
        assert!(!error.contains("hunter2"), "{error}");
    }
}

#[tokio::test]
async fn a_ratio_out_of_range_is_an_error() {
    let error = otlp(HTTP, Peer::down().address, &[]).sampler(Sampler::ratio(5.0)).from_env().unwrap_err();
    assert_eq!(error.to_string(), "sampler: 5 is not a number from 0 to 1");
}

#[tokio::test]
async fn setters_win_over_the_service_name_which_wins_over_resource_attributes() {
    let attributes = ("OTEL_RESOURCE_ATTRIBUTES", "service.name=a, service.version=1%2C0");
    let both = [attributes, ("OTEL_SERVICE_NAME", "b")];
    for (builder, service, build) in [
        (builder(&[attributes, ("OTEL_SERVICE_NAME", "")]), "a", "1,0"),
        (builder(&both), "b", "1,0"),
        (builder(&both).service_name("c").service_version("2"), "c", "2"),
    ] {
        let recorder = builder.in_memory();
        succeed(&recorder, 10).await;
        let run = &recorder.runs().await.unwrap()[0];
        assert_eq!((run.service.as_deref(), run.build.as_deref()), (Some(service), Some(build)));
    }
}

#[tokio::test]
async fn a_disabled_recorder_runs_flows_and_sends_nothing() {
    for switch in [("OTEL_SDK_DISABLED", "TRUE"), ("OTEL_TRACES_EXPORTER", "none")] {
        let peer = Peer::start([]);
        let recorder = otlp(HTTP, peer.address, &[switch]).from_env().unwrap();
        succeed(&recorder, 10).await;
        fail(&recorder, 10).await;
        recorder.shutdown().await.unwrap();
        assert_eq!((peer.calls().len(), recorder.stats().started), (0, 0));
    }
}

#[tokio::test]
async fn the_piece_size_bounds_every_attribute() {
    let recorder = builder(&[]).piece_size(300).in_memory();
    succeed(&recorder, 1000).await;
    let spans = recorder.spans().await;
    let lengths = spans.iter().flat_map(|span| &span.attributes).map(|attribute| attribute.value.as_str().len());
    assert_eq!(lengths.max(), Some(300));
}
