//! Threads for flow code that may have to be stopped without unwinding.
//!
//! A synchronous step cannot be left pending, so one that must not run is halted by unwinding. Under `panic = "abort"`
//! that would end the process. There, flows are polled on threads of this module's, and a halted one simply never
//! returns: its thread sleeps for good, and the run's task goes on to park the run.

use std::sync::mpsc::{self, Sender};
use std::thread;

use parking_lot::Mutex;
use tokio::runtime::Handle;
use tokio::sync::oneshot;

pub(super) const IS_NEEDED: bool = cfg!(panic = "abort");

/// Work for a thread, with the way to send that thread more.
struct Job(Box<dyn FnOnce() + Send>, Sender<Job>);

static IDLE: Mutex<Vec<Sender<Job>>> = Mutex::new(Vec::new());

/// Does `work` on another thread, within the current runtime. tokio's blocking threads will not do, since a runtime
/// waits for them when it shuts down.
pub(super) fn run<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> oneshot::Receiver<T> {
    let ((send, result), runtime) = (oneshot::channel(), Handle::try_current().ok());
    let work = move || {
        let _runtime = runtime.as_ref().map(Handle::enter);
        _ = send.send(work());
    };
    let idle = IDLE.lock().pop();
    let thread = idle.unwrap_or_else(|| {
        let (thread, jobs) = mpsc::channel();
        thread::spawn(|| {
            for Job(work, thread) in jobs {
                work();
                IDLE.lock().push(thread);
            }
        });
        thread
    });
    _ = thread.send(Job(Box::new(work), thread.clone()));
    result
}

/// Stops the current thread for good.
pub(super) fn strand() -> ! {
    loop {
        thread::park();
    }
}
