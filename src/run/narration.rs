//! Runs and steps as text for people. Recorded text is escaped and long values are cut.

use std::fmt::{self, Display, Formatter};

use super::http::Body;
use super::{Answer, Input, Output, Run, Step, excerpt};
use crate::value::Value;

/// Shows at most a line's worth of recorded text.
pub(crate) struct Brief<'a>(pub(crate) &'a str);

impl Display for Brief<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        const CHARS: usize = 160;
        f.write_str(&excerpt(self.0, CHARS))?;
        if self.0.chars().nth(CHARS).is_some() { write!(f, " ({} bytes)", self.0.len()) } else { Ok(()) }
    }
}

/// Shows a command's name with its arguments.
pub(crate) struct Signature<'a>(pub(crate) &'a str, pub(crate) Option<&'a Value>);

impl Display for Signature<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        Brief(self.0).fmt(f)?;
        self.1.map_or(Ok(()), |args| write!(f, " {}", Brief(args.as_str())))
    }
}

impl Display for Answer {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self {
            Self::Output(output) => Brief(output.as_str()).fmt(f),
            Self::Fault(fault) => write!(f, "error: {}", Brief(fault.message())),
            Self::Veto(fault) => write!(f, "vetoed: {}", Brief(fault.message())),
            Self::Panic(message) => write!(f, "panic: {}", Brief(message)),
            Self::Done => f.write_str("done"),
            Self::Failed => f.write_str("failed"),
            Self::Dropped => f.write_str("dropped"),
        }
    }
}

/// One line: the path, the name, the arguments and the answer.
impl Display for Step {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "{}  {} -> {}", Brief(self.path.as_str()), Signature(&self.name, self.args.as_ref()), self.answer)
    }
}

fn body(f: &mut Formatter<'_>, body: &Body) -> fmt::Result {
    match &body.omitted {
        Some(reason) => write!(f, " (body omitted: {})", Brief(reason)),
        None if body.bytes.is_empty() => Ok(()),
        None => write!(f, " {}", Brief(&String::from_utf8_lossy(&body.bytes))),
    }
}

impl Display for Input {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self {
            Self::Startup => f.write_str("no input"),
            Self::Value(value) => Brief(value.as_str()).fmt(f),
            Self::Request(request) => {
                write!(f, "{} {}", request.method, Brief(&request.uri))?;
                body(f, &request.body)
            }
        }
    }
}

impl Display for Output {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self {
            Self::None => f.write_str("no output"),
            Self::Value(value) => Brief(value.as_str()).fmt(f),
            Self::Response(response) => {
                write!(f, "{}", response.status)?;
                response.grpc_status().map_or(Ok(()), |code| write!(f, ", grpc-status {code}"))?;
                body(f, &response.body)
            }
            Self::Fault(fault) => write!(f, "error: {}", Brief(fault.message())),
            Self::Panic(message) => write!(f, "panic: {}", Brief(message)),
        }
    }
}

/// The run's story: its input, each step with its answer and recorded duration, and its ending.
impl Display for Run {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        writeln!(f, "{} (run {})", Brief(&self.flow), self.id)?;
        writeln!(f, "  input    {}", self.input)?;
        for entry in &self.context {
            writeln!(f, "  context  {}", Signature(&entry.name, Some(&entry.value)))?;
        }
        for step in &self.steps {
            write!(f, "  step     {step}")?;
            // An answer that a test gave took no time.
            if step.duration().is_zero() { writeln!(f) } else { writeln!(f, "  ({:.1?})", step.duration()) }?;
        }
        for omission in &self.omitted {
            writeln!(f, "  omitted  {}: {}", Brief(omission.place.as_str()), Brief(&omission.reason))?;
        }
        write!(f, "  ending   {}: {}  ({:.1?})", self.outcome, self.output, self.duration)
    }
}
