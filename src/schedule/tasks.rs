//! Polls a run's tasks by hand, so that their owner knows when the flow is quiet.

use std::collections::VecDeque;
use std::fmt;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::task::{Context, Poll, Wake, Waker};

use futures_util::task::AtomicWaker;
use parking_lot::Mutex;

/// The tasks of one run, polled one at a time in the order in which they were woken.
pub struct Tasks<F: ?Sized> {
    tasks: Vec<Option<Task<F>>>,
    alive: usize,
    woken: Arc<Woken>,
}

type Task<F> = (Pin<Box<F>>, Arc<Flag>);

#[derive(Default)]
struct Woken {
    queue: Mutex<VecDeque<usize>>,
    owner: AtomicWaker,
}

struct Flag {
    task: usize,
    is_queued: AtomicBool,
    woken: Arc<Woken>,
}

impl Wake for Flag {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        if !self.is_queued.swap(true, SeqCst) {
            self.woken.queue.lock().push_back(self.task);
            self.woken.owner.wake();
        }
    }
}

impl<F: Future<Output = ()> + ?Sized> Tasks<F> {
    /// No tasks.
    pub fn new() -> Self {
        Self { tasks: Vec::new(), alive: 0, woken: Arc::default() }
    }

    /// Adds a task, woken. Tasks are numbered from 0.
    pub fn push(&mut self, task: Pin<Box<F>>) {
        let flag = Arc::new(Flag { task: self.tasks.len(), is_queued: false.into(), woken: self.woken.clone() });
        flag.wake_by_ref();
        self.tasks.push(Some((task, flag)));
        self.alive += 1;
    }

    /// Polls the task that was woken first. Returns `false` if none was: the flow is quiet.
    pub fn poll_one(&mut self) -> bool {
        let Some(index) = self.woken.queue.lock().pop_front() else { return false };
        if let Some((task, flag)) = &mut self.tasks[index] {
            flag.is_queued.store(false, SeqCst);
            if task.as_mut().poll(&mut Context::from_waker(&Waker::from(flag.clone()))).is_ready() {
                self.remove(index);
            }
        }
        true
    }

    /// Has a task polled again, unless it has ended.
    pub fn wake(&self, task: usize) {
        self.tasks[task].iter().for_each(|(_, flag)| flag.wake_by_ref());
    }

    /// Ready when a task has been woken.
    pub fn poll_woken(&self, cx: &Context<'_>) -> Poll<()> {
        self.woken.owner.register(cx.waker());
        if self.woken.queue.lock().is_empty() { Poll::Pending } else { Poll::Ready(()) }
    }

    /// Drops a task, unless it has ended.
    pub fn remove(&mut self, task: usize) {
        self.alive -= usize::from(self.tasks[task].take().is_some());
    }

    /// Whether a task has yet to end.
    pub fn is_alive(&self, task: usize) -> bool {
        self.tasks[task].is_some()
    }

    /// Whether every task has ended.
    pub fn is_empty(&self) -> bool {
        self.alive == 0
    }
}

impl<F: Future<Output = ()> + ?Sized> Default for Tasks<F> {
    fn default() -> Self {
        Self::new()
    }
}

impl<F: ?Sized> fmt::Debug for Tasks<F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Tasks").field("alive", &self.alive).finish_non_exhaustive()
    }
}
