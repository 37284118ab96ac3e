//! A run's messages, and the steps that wait for them.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::task::Waker;

use tower_replay::driver::StepId;

use crate::journal::Message;

/// The journal only ever adds messages. One is used up by the step whose answer names it, so a wait that is dropped
/// loses none.
#[derive(Default)]
pub(super) struct Inbox {
    messages: Vec<Message>,
    topics: HashMap<String, Topic>,
}

#[derive(Default)]
struct Topic {
    unread: BTreeSet<u64>,
    waiting: BTreeMap<StepId, Waker>,
}

impl Inbox {
    pub(super) fn len(&self) -> u64 {
        self.messages.len() as u64
    }

    pub(super) fn add(&mut self, message: Message) {
        self.messages.push(message);
        self.give_back(self.len() - 1);
    }

    /// Makes a message unread.
    pub(super) fn give_back(&mut self, number: u64) {
        if let Some(topic) = self.topic_of(number) {
            topic.unread.insert(number);
            topic.wake();
        }
    }

    pub(super) fn mark_read(&mut self, number: u64) {
        if let Some(topic) = self.topic_of(number) {
            topic.unread.remove(&number);
        }
    }

    fn topic_of(&mut self, number: u64) -> Option<&mut Topic> {
        Some(self.topics.entry(self.messages.get(number as usize)?.topic.clone()).or_default())
    }

    pub(super) fn has(&self, topic: &str) -> bool {
        self.topics.get(topic).is_some_and(|topic| !topic.unread.is_empty())
    }

    /// Gives `step` the oldest unread message and its number, or else wakes it when there may be one.
    pub(super) fn take(&mut self, topic: &str, step: StepId, waker: &Waker) -> Option<(u64, String)> {
        let topic = self.topics.entry(topic.to_owned()).or_default();
        let Some(number) = topic.unread.pop_first() else {
            topic.waiting.insert(step, waker.clone());
            return None;
        };
        Some((number, self.messages[number as usize].payload.clone()))
    }

    /// The step waits no more.
    pub(super) fn leave(&mut self, topic: &str, step: StepId) {
        if let Some(topic) = self.topics.get_mut(topic) {
            topic.waiting.remove(&step);
            topic.wake();
        }
    }
}

impl Topic {
    /// Wakes the step that has waited longest. That one wakes the next as it leaves.
    fn wake(&self) {
        if let Some(waker) = self.waiting.values().next().filter(|_| !self.unread.is_empty()) {
            waker.wake_by_ref();
        }
    }
}
