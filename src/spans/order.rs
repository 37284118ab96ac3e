//! The words and numbers of `replay.order`.

use std::time::{Duration, SystemTime};

use crate::run::{Moment, Site};

/// Builds the text in a buffer that is used again for each span.
#[derive(Debug, Default)]
pub(super) struct OrderWriter(Vec<u8>);

impl OrderWriter {
    pub(super) fn begin(&mut self) -> &mut Self {
        self.0.clear();
        self
    }

    #[inline]
    pub(super) fn word(&mut self, word: &str) -> &mut Self {
        self.0.push(b' ');
        self.0.extend_from_slice(word.as_bytes());
        self
    }

    #[inline]
    pub(super) fn flag(&mut self, word: &str, set: bool) -> &mut Self {
        if set { self.word(word) } else { self }
    }

    pub(super) fn site(&mut self, site: Site) -> &mut Self {
        self.number(b' ', site.line.into()).number(b':', site.column.into())
    }

    #[inline]
    pub(super) fn moment(&mut self, moment: Option<Moment>) -> &mut Self {
        let Some(Moment { order, poll, at }) = moment else { return self };
        self.number(b' ', order.into()).number(b'/', poll.into()).number(b'/', micros(at))
    }

    pub(super) fn duration(&mut self, duration: Duration) -> &mut Self {
        self.number(b' ', micros(duration))
    }

    pub(super) fn start(&mut self, started: SystemTime) -> &mut Self {
        self.word("at").duration(started.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default())
    }

    #[inline(always)]
    fn number(&mut self, separator: u8, number: u64) -> &mut Self {
        let digit = |number: u64| b'0' + (number % 10) as u8;
        // Most numbers have few digits. Writing those directly saves a call to `memcpy`.
        match number {
            ..10 => self.0.extend_from_slice(&[separator, digit(number)]),
            10..100 => self.0.extend_from_slice(&[separator, digit(number / 10), digit(number)]),
            100..1000 => self.0.extend_from_slice(&[separator, digit(number / 100), digit(number / 10), digit(number)]),
            _ => self.long_number(separator, number),
        }
        self
    }

    fn long_number(&mut self, separator: u8, number: u64) {
        self.0.push(separator);
        self.0.extend_from_slice(itoa::Buffer::new().format(number).as_bytes());
    }

    pub(super) fn as_bytes(&self) -> &[u8] {
        self.0.get(1..).unwrap_or_default()
    }
}

fn micros(duration: Duration) -> u64 {
    duration.as_secs().saturating_mul(1_000_000).saturating_add(duration.subsec_micros().into())
}

/// Reads the text word by word. Each method gives `None`, and stays where it is, if something else comes next.
#[cfg(feature = "import")]
pub(super) struct OrderReader<'a>(std::iter::Peekable<std::str::Split<'a, char>>);

#[cfg(feature = "import")]
impl<'a> OrderReader<'a> {
    /// Longer than any run, and short enough to add to any clock.
    const MAX_TIME: Duration = Duration::from_secs(100 * 365 * 24 * 60 * 60);

    pub(super) fn new(text: &'a str) -> Self {
        Self(text.split(' ').peekable())
    }

    pub(super) fn word(&mut self) -> Option<&'a str> {
        self.0.next()
    }

    pub(super) fn flag(&mut self, word: &str) -> bool {
        self.0.next_if_eq(&word).is_some()
    }

    pub(super) fn site(&mut self) -> Option<Site> {
        self.parse(|word| {
            let (line, column) = word.split_once(':')?;
            Some(Site { line: line.parse().ok()?, column: column.parse().ok()? })
        })
    }

    pub(super) fn moment(&mut self) -> Option<Moment> {
        self.parse(|word| {
            let (order, rest) = word.split_once('/')?;
            let (poll, at) = rest.split_once('/')?;
            Some(Moment { order: order.parse().ok()?, poll: poll.parse().ok()?, at: Self::time(at)? })
        })
    }

    pub(super) fn duration(&mut self) -> Option<Duration> {
        self.parse(Self::time)
    }

    /// Microseconds since 1970, as far as OTLP and every platform's clock can hold them.
    pub(super) fn start(&mut self) -> Option<u64> {
        self.parse(|word| word.parse().ok().filter(|micros| *micros <= u64::MAX / 1000))
    }

    pub(super) fn is_done(&mut self) -> bool {
        self.0.peek().is_none()
    }

    fn time(micros: &str) -> Option<Duration> {
        micros.parse().ok().map(Duration::from_micros).filter(|time| *time <= Self::MAX_TIME)
    }

    fn parse<T>(&mut self, parse: impl FnOnce(&str) -> Option<T>) -> Option<T> {
        let parsed = parse(self.0.peek()?)?;
        self.0.next();
        Some(parsed)
    }
}
