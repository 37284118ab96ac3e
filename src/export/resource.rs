use opentelemetry::KeyValue;
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::resource::TelemetryResourceDetector;

use super::error::SetupError;
use super::variables::Variables;

/// Describes the service. `overrides` win over `OTEL_SERVICE_NAME`, which wins over `OTEL_RESOURCE_ATTRIBUTES`.
pub(super) fn resource(variables: &Variables, overrides: Vec<KeyValue>) -> Result<Resource, SetupError> {
    let mut resource = Resource::builder_empty()
        .with_detector(Box::new(TelemetryResourceDetector))
        .with_service_name(unknown_service());
    if let Some(attributes) = variables.get("OTEL_RESOURCE_ATTRIBUTES")? {
        let pairs = attributes
            .pairs()
            .inspect_err(|problem| attributes.ignore(format_args!("the whole list is invalid, as {problem}")))
            .unwrap_or_default();
        resource = resource.with_attributes(pairs.into_iter().map(|(key, value)| KeyValue::new(key, value)));
    }
    if let Some(name) = variables.get("OTEL_SERVICE_NAME")? {
        resource = resource.with_service_name(name.value);
    }
    Ok(resource.with_attributes(overrides).build())
}

/// The name that OpenTelemetry gives to a service that has none.
fn unknown_service() -> String {
    match std::env::current_exe().ok().as_deref().and_then(|path| path.file_name()) {
        Some(program) => format!("unknown_service:{}", program.display()),
        None => "unknown_service".to_owned(),
    }
}
