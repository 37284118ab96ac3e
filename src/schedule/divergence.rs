//! The report of where a replay and its recording part.

use std::fmt::{self, Display, Formatter};
use std::panic::Location;

use super::asked::Asked;
use super::divergence_kind::DivergenceKind;
use super::showing::{Shown, users_line};
use crate::run::narration::Brief;
use crate::run::{Name, Outcome, Output, Path, Run, Step, printable};
use crate::value::{Difference, ValueError};

/// Where a flow left its recording. It displays as the report that a person reads.
#[derive(Clone)]
pub struct Divergence(pub(crate) Box<Report>);

#[derive(Clone)]
pub(crate) struct Report {
    kind: DivergenceKind,
    title: Option<String>,
    matched: Lines,
    /// The path of the step that the headline is about.
    step: Option<String>,
    headline: String,
    location: Option<&'static Location<'static>>,
    details: Vec<String>,
    pub(crate) passed_over: Option<PassedOver>,
    /// What the code asked for where it diverged, and the index of the last step that had matched.
    pub(crate) asked: Option<Asked>,
    pub(crate) last_matched: Option<usize>,
    differences: Vec<Difference>,
    /// How many of them are shown.
    shown: usize,
    /// The cause in a few words, if it seems to be a check that is no command and so refuses a stand-in.
    pub(crate) unmarked_check: Option<&'static str>,
    /// A line under each of the first differences.
    remarks: Vec<String>,
    unreached: Lines,
    causes: Vec<String>,
    /// Whether a cause is known that lies in no change to the code.
    is_explained: bool,
    advice: Option<String>,
}

/// The step that was due when the code asked for a later one.
#[derive(Clone)]
pub(crate) struct PassedOver {
    pub(crate) name: Name,
    /// The later one has the same name.
    is_namesake: bool,
    /// `None` if it is not known whether the code asks for it at all.
    pub(crate) is_removed: Option<bool>,
}

/// Part of a list of steps, and how many the whole list has.
#[derive(Clone, Default)]
struct Lines(Vec<String>, usize);

const SHOWN: usize = 12;

impl Divergence {
    /// A divergence that a driver found itself, with one line that says what happened.
    pub fn new(kind: DivergenceKind, headline: impl Into<String>) -> Self {
        Self(Box::new(Report {
            kind,
            title: None,
            matched: Lines::default(),
            step: None,
            headline: headline.into(),
            location: None,
            details: Vec::new(),
            passed_over: None,
            asked: None,
            last_matched: None,
            differences: Vec::new(),
            shown: SHOWN,
            unmarked_check: None,
            remarks: Vec::new(),
            unreached: Lines::default(),
            causes: Vec::new(),
            is_explained: false,
            advice: None,
        }))
    }

    /// The answer to `asked` does not read as its type.
    pub fn unreadable(asked: &Asked, error: &ValueError) -> Self {
        let headline = format!("the answer to `{}` does not read as its type", Brief(&asked.name));
        Self::at(DivergenceKind::Unreadable, asked, headline).detail(printable(&error.to_string()))
    }

    pub(crate) fn at(kind: DivergenceKind, asked: &Asked, headline: impl Display) -> Self {
        Self::at_step(kind, &asked.path, headline).located(asked.location).of(asked)
    }

    pub(crate) fn at_step(kind: DivergenceKind, path: &Path, headline: impl Display) -> Self {
        let mut divergence = Self::new(kind, headline.to_string());
        divergence.0.step = Some(Brief(path.as_str()).to_string());
        divergence
    }

    pub(crate) fn arguments(asked: &Asked, differences: Vec<Difference>) -> Self {
        Self::other_arguments(&asked.path, &asked.name, Some(asked.location)).with(differences).of(asked)
    }

    fn of(mut self, asked: &Asked) -> Self {
        self.0.asked = Some(asked.clone());
        self
    }

    pub(crate) fn other_arguments(path: &Path, name: &str, location: Option<&'static Location<'static>>) -> Self {
        let headline = format!("`{}` has other arguments", Brief(name));
        location.into_iter().fold(Self::at_step(DivergenceKind::Arguments, path, headline), Self::located)
    }

    pub(crate) fn ending(run: &Run) -> Self {
        let what = if matches!(run.output, Output::Response(_)) { "response" } else { "ending" };
        Self::new(DivergenceKind::Output, format!("every step matched, but the {what} differs"))
    }

    #[cfg(feature = "replay-core")]
    pub(crate) fn lone_startup() -> Self {
        Self::new(DivergenceKind::Setup, "the recording is of a start-up, which only serves to replay other runs")
            .advise("Leave it out where `run.is_startup()`.")
    }

    /// The flow gets to the step that was `due`, or to its end, more than `slack` after it did live.
    #[cfg(feature = "replay-core")]
    pub(crate) fn late(due: Option<&Step>, slack: std::time::Duration) -> Self {
        let headline = match due {
            Some(step) => {
                format!("step {}: the flow gets to `{}` too late", Brief(step.path.as_str()), Brief(&step.name))
            }
            None => "the flow ends too late".to_owned(),
        };
        let detail =
            format!("It waits for a timer of tokio's, such as a `sleep`, for over {slack:?} longer than it did live.");
        Self::new(DivergenceKind::Late, headline).detail(detail)
    }

    pub(crate) fn omitted(what: impl Display, reason: &str) -> Self {
        Self::new(DivergenceKind::Omitted, format!("the recording leaves out {what}")).detail(printable(reason))
    }

    /// A run with no ending that no caller dropped was stopped by its driver, and not by a limit.
    pub(crate) fn steps_omitted(run: &Run, reason: &str) -> Self {
        let divergence = Self::omitted("the steps from here on", reason);
        if run.outcome == Outcome::Cancelled && run.cut.is_none() {
            divergence.advise("The run got no further. To go on, replay with `.after_change()` and supply the answers.")
        } else {
            divergence
        }
    }

    pub(crate) fn located(mut self, location: &'static Location<'static>) -> Self {
        self.0.location = users_line(location);
        self
    }

    pub(crate) fn detail(mut self, line: impl Into<String>) -> Self {
        self.0.details.push(line.into());
        self
    }

    pub(crate) fn passing_over(mut self, step: &Step, is_namesake: bool) -> Self {
        self.0.passed_over = Some(PassedOver { name: step.name.clone(), is_namesake, is_removed: None });
        self
    }

    pub(crate) fn with(mut self, differences: Vec<Difference>) -> Self {
        self.0.differences = differences;
        self
    }

    pub(crate) fn remarking(mut self, remarks: Vec<String>) -> Self {
        self.0.remarks = remarks;
        self
    }

    /// Adds possible causes, for each of which there is evidence.
    pub(crate) fn caused_by(mut self, causes: impl IntoIterator<Item = String>) -> Self {
        self.0.causes.extend(causes);
        self
    }

    /// Replaces the advice that ends the report, which is written for tests.
    #[must_use]
    pub fn advise(mut self, advice: impl Into<String>) -> Self {
        self.0.advice = Some(advice.into());
        self
    }

    /// Names the recording, and lists the steps before and after.
    pub(crate) fn within(mut self, run: &Run, matched: &[&Step], unreached: &[&Step]) -> Self {
        let recording = format!("{}, run {}", Brief(&run.flow), run.id);
        self.0.title = Some(match &run.source {
            Some(file) => format!("{} ({recording})", printable(&file.display().to_string())),
            None => format!("its recording ({recording})"),
        });
        let lines = |steps: &[&Step]| steps.iter().map(ToString::to_string).collect();
        self.0.last_matched =
            matched.last().and_then(|last| run.steps.iter().position(|step| step.span_id == last.span_id));
        self.0.matched = Lines(lines(&matched[matched.len().saturating_sub(SHOWN)..]), matched.len());
        self.0.unreached = Lines(lines(&unreached[..unreached.len().min(SHOWN)]), unreached.len());
        self
    }

    #[cfg(feature = "replay-core")]
    pub(crate) fn untitled(mut self) -> Self {
        self.0.title = None;
        self
    }

    /// What sort of divergence it is.
    pub fn kind(&self) -> DivergenceKind {
        self.0.kind
    }

    /// What went wrong, in one line and without the steps and values around it.
    pub fn headline(&self) -> &str {
        self.0.headline.lines().next().unwrap_or_default()
    }

    /// The fields that differ, for changed arguments or a changed output.
    pub fn differences(&self) -> &[Difference] {
        &self.0.differences
    }
}

/// For the report on a folder of recordings.
#[cfg(feature = "replay-core")]
impl Divergence {
    /// What happened, without the step, which is another in each recording.
    pub(crate) fn gist(&self) -> &str {
        &self.0.headline
    }

    /// Without the steps around it, and with its first few differences.
    pub(crate) fn brief(mut self) -> Self {
        (self.0.matched, self.0.unreached, self.0.shown) = (Lines::default(), Lines::default(), 3);
        self
    }

    /// Like [`caused_by`](Self::caused_by), for causes that accepting the new values would not mend.
    pub(crate) fn explained_by(mut self, causes: impl IntoIterator<Item = String>) -> Self {
        let known = self.0.causes.len();
        self = self.caused_by(causes);
        self.0.is_explained |= self.0.causes.len() > known;
        self
    }

    pub(crate) fn has_own_advice(&self) -> bool {
        self.0.advice.is_some() || self.0.is_explained
    }

    pub(crate) fn also_advise(self, line: &str) -> Self {
        let advice = format!("{}\n{line}", self.0.advice.as_deref().unwrap_or(self.0.kind.advice()));
        self.advise(advice.trim_start())
    }
}

impl Display for Divergence {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let report = &*self.0;
        if let Some(title) = &report.title {
            let verb = if report.kind == DivergenceKind::Unchecked { "cannot check all of" } else { "diverged from" };
            writeln!(f, "the replay {verb} {title}\n")?;
        }
        let Lines(matched, count) = &report.matched;
        if *count > 0 {
            writeln!(f, "matched:")?;
            if *count > matched.len() {
                writeln!(f, "  … {} earlier steps", count - matched.len())?;
            }
            matched.iter().try_for_each(|line| writeln!(f, "  {line}"))?;
            writeln!(f)?;
        }
        report.step.iter().try_for_each(|path| write!(f, "step {path}: "))?;
        write!(f, "{}", report.headline)?;
        if let Some(location) = report.location {
            write!(f, "\n  at {location}")?;
        }
        report.details.iter().try_for_each(|line| write!(f, "\n  {line}"))?;
        if let Some(PassedOver { name, is_namesake, is_removed }) = &report.passed_over {
            let fate = match is_removed {
                Some(true) => "was removed: the code never asks for it",
                Some(false) => "has moved: the code asks for it later",
                None => "was removed, or has moved",
            };
            let subject = if *is_namesake { "The call that was due".to_owned() } else { format!("`{}`", Brief(name)) };
            write!(f, "\n  {subject} {fate}.")?;
        }
        for (index, difference) in report.differences.iter().take(report.shown).enumerate() {
            Shown(difference).fmt(f)?;
            report.remarks.get(index).into_iter().try_for_each(|remark| write!(f, "\n    {remark}"))?;
        }
        if report.differences.len() > report.shown {
            write!(f, "\n  … and {} more differences", report.differences.len() - report.shown)?;
        }
        let Lines(unreached, count) = &report.unreached;
        if *count > 0 {
            write!(f, "\n\nnever reached:")?;
            unreached.iter().try_for_each(|line| write!(f, "\n  {line}"))?;
            if *count > unreached.len() {
                write!(f, "\n  … {} later steps", count - unreached.len())?;
            }
        }
        if !report.causes.is_empty() {
            write!(f, "\n\npossible causes:")?;
            report.causes.iter().try_for_each(|cause| write!(f, "\n  {cause}"))?;
        }
        let advice = report.advice.as_deref().unwrap_or(report.kind.advice());
        if !advice.is_empty() {
            write!(f, "\n\nnext:")?;
            advice.lines().try_for_each(|line| write!(f, "\n  {line}"))?;
        }
        Ok(())
    }
}

impl fmt::Debug for Divergence {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        Display::fmt(self, f)
    }
}

impl std::error::Error for Divergence {}
