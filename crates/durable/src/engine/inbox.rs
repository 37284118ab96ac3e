//! A run's messages, and the steps that wait for them.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::task::Waker;
use std::time::Duration;

use tower_replay::driver::StepId;

use crate::journal::Message;

/// The journal only ever adds messages. One is used up by the step whose answer names it, so a wait that is dropped
/// loses none.
#[derive(Default)]
pub(super) struct Inbox {
    /// Each with when it was sent, as the time since the run began.
    messages: Vec<(Message, Duration)>,
    unread: usize,
    topics: HashMap<String, Topic>,
}

#[derive(Default)]
struct Topic {
    unread: BTreeSet<u64>,
    last: Option<u64>,
    waiting: BTreeMap<StepId, Waker>,
}

impl Inbox {
    pub(super) fn len(&self) -> u64 {
        self.messages.len() as u64
    }

    pub(super) fn add(&mut self, message: Message, sent: Duration) {
        self.messages.push((message, sent));
        let number = self.len() - 1;
        self.topic_of(number).into_iter().for_each(|topic| topic.last = Some(number));
        self.give_back(number);
    }

    /// Makes a message unread.
    pub(super) fn give_back(&mut self, number: u64) {
        if let Some(topic) = self.topic_of(number) {
            let is_new = topic.unread.insert(number);
            topic.wake();
            self.unread += usize::from(is_new);
        }
    }

    pub(super) fn mark_read(&mut self, number: u64) {
        if let Some(topic) = self.topic_of(number) {
            let was_unread = topic.unread.remove(&number);
            self.unread -= usize::from(was_unread);
        }
    }

    fn topic_of(&mut self, number: u64) -> Option<&mut Topic> {
        Some(self.topics.entry(self.messages.get(number as usize)?.0.topic.clone()).or_default())
    }

    pub(super) fn get(&self, number: u64) -> Option<&(Message, Duration)> {
        self.messages.get(number as usize)
    }

    pub(super) fn has_unread(&self) -> bool {
        self.unread > 0
    }

    /// The number of the oldest unread message.
    pub(super) fn oldest(&self, topic: &str) -> Option<u64> {
        self.topics.get(topic)?.unread.first().copied()
    }

    /// The number of the latest message, read or not.
    pub(super) fn last(&self, topic: &str) -> Option<u64> {
        self.topics.get(topic)?.last
    }

    /// Makes the latest message unread, for a topic whose message is a fact that any attempt of a block may read. Says
    /// whether there is one.
    pub(super) fn reread(&mut self, topic: &str) -> bool {
        self.last(topic).map(|number| self.give_back(number)).is_some()
    }

    /// The messages that are unread, by their numbers.
    pub(super) fn unread(&self) -> impl Iterator<Item = (u64, &Message)> {
        self.topics.values().flat_map(|topic| &topic.unread).map(|&number| (number, &self.messages[number as usize].0))
    }

    pub(super) fn wake_all(&self) {
        self.topics.values().flat_map(|topic| topic.waiting.values()).for_each(Waker::wake_by_ref);
    }

    /// Wakes `step` when there may be a message.
    pub(super) fn wait(&mut self, topic: &str, step: StepId, waker: &Waker) {
        self.topics.entry(topic.to_owned()).or_default().waiting.insert(step, waker.clone());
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
