//! The subcommands that show trouble: counts, and events that are set aside.

use anyhow::Result;
use serde_json::json;
use tower_replay::run::{excerpt, printable};
use tower_replay_durable::journal::SetAside;

use super::target::Journal;
use crate::output::{self, BOLD, plural};
use crate::time::duration_text;

#[derive(Debug, clap::Args)]
pub(crate) struct Health {
    #[command(flatten)]
    journal: Journal,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl Health {
    pub(super) async fn run(self) -> Result<()> {
        let health = self.journal.open().await?.health().await?;
        if self.json {
            let runs = health
                .runs
                .iter()
                .map(|((flow, status), runs)| json!({ "flow": flow, "status": status.as_str(), "runs": runs }));
            let due = health.oldest_due.iter().map(|(queue, age)| (queue.clone(), json!(age.as_secs_f64())));
            return Ok(output::print_json(&json!({
                "runs": Vec::from_iter(runs),
                "oldest_due_s": serde_json::Map::from_iter(due),
                "undelivered": health.undelivered,
                "oldest_undelivered_s": health.oldest_undelivered.as_secs_f64(),
                "set_aside": health.set_aside,
            }))?);
        }
        Ok(output::print(|out| {
            for ((flow, status), runs) in &health.runs {
                writeln!(out, "{runs:>9}  {status:11}  {}", printable(flow))?;
            }
            for (queue, age) in &health.oldest_due {
                writeln!(out, "a run has been due for {} in the queue {}", duration_text(*age), printable(queue))?;
            }
            let (events, age) =
                (plural(health.undelivered as usize, "event"), duration_text(health.oldest_undelivered));
            let oldest = if health.undelivered > 0 { format!(", the oldest for {age}") } else { String::new() };
            writeln!(out, "{events} undelivered{oldest}; {} set aside", health.set_aside)
        })?)
    }
}

#[derive(Debug, clap::Args)]
pub(crate) struct Events {
    #[command(flatten)]
    journal: Journal,
    /// Have the event with this id delivered again
    #[arg(long, value_name = "ID", conflicts_with_all = ["discard", "json", "reveal"])]
    resend: Option<String>,
    /// Delete the event with this id
    #[arg(long, value_name = "ID", conflicts_with_all = ["json", "reveal"])]
    discard: Option<String>,
    /// Print a JSON list
    #[arg(long)]
    json: bool,
    /// Also give each payload and last error, secrets included
    #[arg(long)]
    reveal: bool,
}

impl Events {
    pub(super) async fn run(self) -> Result<()> {
        let durable = self.journal.open().await?;
        if let Some(id) = &self.resend {
            return Ok(durable.resend_event(id).await?);
        } else if let Some(id) = &self.discard {
            return Ok(durable.discard_event(id).await?);
        }
        let mut events = Vec::new();
        while let page @ [_, ..] = &durable.events_set_aside(events.last()).await?[..] {
            events.extend_from_slice(page);
        }
        // An event outlasts its run, and with that go the marks that say which of its values are secret.
        if self.json {
            let report = |SetAside { event, failures, error, .. }: &SetAside| {
                let [payload, error] = [&event.payload, error].map(|text| self.reveal.then_some(text));
                json!({ "id": event.id, "run": event.run, "name": event.name, "failures": failures, "payload": payload, "error": error })
            };
            return Ok(output::print_json(&Vec::from_iter(events.iter().map(report)))?);
        } else if events.is_empty() {
            output::note("no event is set aside");
            return Ok(());
        }
        Ok(output::print(|out| {
            writeln!(out, "{BOLD}{:36}  {:16}  FAILURES  NAME{BOLD:#}", "ID", "RUN")?;
            for SetAside { event, failures, error, .. } in &events {
                let name = excerpt(&event.name, output::VALUE_CHARS);
                writeln!(out, "{:36}  {}  {failures:8}  {name}", printable(&event.id), event.run)?;
                if self.reveal {
                    writeln!(out, "  payload  {}\n  error    {}", printable(&event.payload), printable(error))?;
                }
            }
            Ok(())
        })?)
    }
}
