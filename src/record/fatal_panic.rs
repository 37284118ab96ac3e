//! Exports before the process dies of a panic.
//!
//! With `panic = "abort"` nothing unwinds and nothing is dropped, so a panic hook is the only code that still runs.

use std::panic;
use std::sync::{Arc, Once, Weak};

use parking_lot::Mutex;

use super::shared::Shared;
use crate::driver::Event;
use crate::driver::frame::Frame;

static RECORDERS: Mutex<Vec<Weak<Shared>>> = Mutex::new(Vec::new());

/// Makes the first panic in the process shut this recorder down.
pub(super) fn watch(shared: &Arc<Shared>) {
    static HOOK: Once = Once::new();
    HOOK.call_once(|| {
        // The earlier hook runs after the export, since it may end the process.
        let earlier = panic::take_hook();
        panic::set_hook(Box::new(move |info| {
            export(&crate::driver::panic_message(info.payload()));
            earlier(info);
        }));
    });
    let mut recorders = RECORDERS.lock();
    recorders.retain(|recorder| recorder.strong_count() > 0);
    recorders.push(Arc::downgrade(shared));
}

fn export(message: &str) {
    let recorders: Vec<_> = RECORDERS.lock().iter().filter_map(Weak::upgrade).collect();
    if let (Some(driver), step) = Frame::current(|frame| (frame.driver.clone(), frame.step))
        && !recorders.is_empty()
    {
        driver.notify(Event::Dying { step, message });
    }
    recorders.iter().for_each(|recorder| recorder.queue.shutdown_now());
}
