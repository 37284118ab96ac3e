//! The process's memory, as the kernel counts it.

use anyhow::{Context, Result, ensure};

fn mebibytes(field: &str) -> Result<f64> {
    let status =
        std::fs::read_to_string("/proc/self/status").context("memory is read from /proc, which needs Linux")?;
    let value = status.lines().find_map(|line| line.strip_prefix(field)?.strip_suffix("kB"));
    Ok(value.with_context(|| format!("/proc/self/status has no {field}"))?.trim().parse::<f64>()? / 1024.0)
}

/// Resident memory now, in MiB.
pub(crate) fn resident() -> Result<f64> {
    mebibytes("VmRSS:")
}

/// Checks that resident memory has never been more than the budget plus 10% above `baseline`.
pub(crate) fn check_peak(baseline: f64, budget: usize) -> Result<()> {
    let (growth, budget) = (mebibytes("VmHWM:")? - baseline, budget as f64 / f64::from(1 << 20));
    println!("peak memory: {growth:.1} MiB above {baseline:.1} MiB, {:.0}% of the budget", 100.0 * growth / budget);
    ensure!(growth <= budget * 1.1, "memory grew past the budget plus 10%");
    Ok(())
}
