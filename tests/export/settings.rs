use tower_replay::{Run, Sampler};

use crate::peer::Peer;
use crate::support::{HTTP, builder, fail, otlp, succeed};

#[tokio::test]
async fn a_bad_endpoint_header_or_certificate_is_an_error_that_names_it_and_leaks_no_credentials() {
    let peer = Peer::down();
    let (secure, with_password) = (format!("https://{}", peer.address), format!("http://me:hunter2@{}", peer.address));
    for (name, value, cause) in [
        ("OTEL_EXPORTER_OTLP_ENDPOINT", &*peer.address.to_string(), "not a URL"),
        ("OTEL_EXPORTER_OTLP_ENDPOINT", &format!("ftp://{}", peer.address), "not a URL"),
        ("OTEL_EXPORTER_OTLP_ENDPOINT", "http://127.0.0.1:99999", "port"),
        ("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", &with_password, "credentials"),
        ("OTEL_EXPORTER_OTLP_HEADERS", "a=1,Bearer hunter2", "entry 2"),
        ("OTEL_EXPORTER_OTLP_HEADERS", "a=hunter2%0D%0Ab:c", "not a valid HTTP header"),
        ("OTEL_EXPORTER_OTLP_CERTIFICATE", "no-such.pem", "no-such.pem"),
        ("HTTPS_PROXY", "socks5://me:hunter2@127.0.0.1:1", "not a URL such as"),
        ("https_proxy", "http://me:hunter2@ ?", "not a URL such as"),
    ] {
        let variables = [("OTEL_EXPORTER_OTLP_ENDPOINT", &*secure), (name, value)];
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
    let (general, for_spans) = ("OTEL_ATTRIBUTE_VALUE_LENGTH_LIMIT", "OTEL_SPAN_ATTRIBUTE_VALUE_LENGTH_LIMIT");
    for builder in [
        builder(&[(general, "300")]),
        builder(&[(general, "500"), (for_spans, "300")]),
        builder(&[(for_spans, "500")]).piece_size(300),
    ] {
        let recorder = builder.in_memory();
        succeed(&recorder, 1000).await;
        let spans = recorder.spans().await;
        let lengths = spans.iter().flat_map(|span| &span.attributes).map(|attribute| attribute.value.as_str().len());
        assert_eq!(lengths.max(), Some(300));
    }
}

#[tokio::test]
async fn the_batch_size_bounds_the_spans_of_a_request() {
    let peer = Peer::start([]);
    let recorder = otlp(HTTP, peer.address, &[("OTEL_BSP_MAX_EXPORT_BATCH_SIZE", "5")]).from_env().unwrap();
    for pages in [1, 1, 1, 12, 1] {
        recorder.run("read", (pages, 10, false), crate::support::read).await.unwrap();
    }
    recorder.shutdown().await.unwrap();
    let spans = peer.calls().into_iter().map(|call| call.message.resource_spans[0].scope_spans[0].spans.len());
    assert_eq!((spans.max(), peer.runs().len()), (Some(5), 5));
}

#[tokio::test]
async fn one_variable_selects_a_file() {
    let (peer, folder) = (Peer::start([]), tempfile::tempdir().unwrap());
    let file = folder.path().join("runs.jsonl");
    let recorder = otlp(HTTP, peer.address, &[("TOWER_REPLAY_FILE", file.to_str().unwrap())]).from_env().unwrap();
    fail(&recorder, 10).await;
    recorder.shutdown().await.unwrap();
    assert_eq!((&*Run::load(&file).unwrap().flow, peer.calls().len()), ("read", 0));
}

#[tokio::test]
async fn a_value_that_is_not_known_gets_a_warning_and_the_default() {
    for (name, value, cause) in [
        ("OTEL_EXPORTER_OTLP_TRACES_PROTOCOL", "udp", "one of http/protobuf, http/json, grpc"),
        ("OTEL_EXPORTER_OTLP_TIMEOUT", "10s", "milliseconds"),
        ("OTEL_EXPORTER_OTLP_COMPRESSION", "brotli", "one of gzip, none"),
        ("OTEL_EXPORTER_OTLP_INSECURE", "yes", "one of true, false"),
        ("OTEL_RESOURCE_ATTRIBUTES", "team", "not key=value"),
        ("OTEL_TRACES_EXPORTER", "zipkin", "one of otlp, none"),
        ("OTEL_TRACES_EXPORTER", "otlp,console", "\"console\" is not"),
        ("OTEL_TRACES_SAMPLER", "xray", "always_on"),
        ("OTEL_TRACES_SAMPLER_ARG", "1.5", "from 0 to 1"),
        ("OTEL_TRACES_SAMPLER_ARG", "NaN", "from 0 to 1"),
        ("OTEL_SDK_DISABLED", "0", "one of true, false"),
        ("OTEL_ATTRIBUTE_VALUE_LENGTH_LIMIT", "-1", "above 0"),
        ("OTEL_BSP_MAX_EXPORT_BATCH_SIZE", "0", "above 0"),
    ] {
        let (peer, log) = (Peer::start([]), tempfile::NamedTempFile::new().unwrap());
        let builder = otlp(HTTP, peer.address, &[("OTEL_TRACES_SAMPLER", "traceidratio"), (name, value)]);
        let subscriber = tracing_subscriber::fmt().with_writer(log.reopen().unwrap()).finish();
        let recorder = tracing::subscriber::with_default(subscriber, || builder.from_env()).unwrap();
        succeed(&recorder, 10).await;
        recorder.shutdown().await.unwrap();
        assert_eq!(peer.runs().len(), 1, "{name}");
        let log = std::fs::read_to_string(log).unwrap();
        assert!(log.contains(&format!("{name}: ")) && log.contains(cause), "{name}: {log}");
    }
}
