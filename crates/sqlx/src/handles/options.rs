//! The settings of a pool.

use std::fmt;
use std::time::Duration;

use futures_util::future::BoxFuture;
use log::LevelFilter;
use real::pool::PoolConnectionMetadata;
use real::{Database, Error};

/// The settings of a [`Pool`](super::Pool). They are [sqlx's own](real::pool::PoolOptions), and its callbacks get
/// sqlx's own connection.
pub struct PoolOptions<DB: Database>(pub(super) real::pool::PoolOptions<DB>);

macro_rules! setters {
    ($($name:ident($type:ty);)*) => {$(
        #[doc = concat!("See [sqlx's](real::pool::PoolOptions::", stringify!($name), ").")]
        pub fn $name(self, value: $type) -> Self {
            Self(self.0.$name(value))
        }
    )*};
}

macro_rules! getters {
    ($($name:ident -> $type:ty;)*) => {$(
        #[doc = concat!("See [sqlx's](real::pool::PoolOptions::", stringify!($name), ").")]
        pub fn $name(&self) -> $type {
            self.0.$name()
        }
    )*};
}

macro_rules! callbacks {
    ($($name:ident -> $type:ty;)*) => {$(
        #[doc = concat!("See [sqlx's](real::pool::PoolOptions::", stringify!($name), ").")]
        pub fn $name<F>(self, callback: F) -> Self
        where
            for<'c> F: Fn(&'c mut DB::Connection, PoolConnectionMetadata) -> BoxFuture<'c, Result<$type, Error>>,
            F: Send + Sync + 'static,
        {
            Self(self.0.$name(callback))
        }
    )*};
}

impl<DB: Database> PoolOptions<DB> {
    /// sqlx's defaults.
    pub fn new() -> Self {
        Self(real::pool::PoolOptions::new())
    }

    setters! {
        max_connections(u32);
        min_connections(u32);
        acquire_time_level(LevelFilter);
        acquire_slow_level(LevelFilter);
        acquire_slow_threshold(Duration);
        acquire_timeout(Duration);
        max_lifetime(impl Into<Option<Duration>>);
        idle_timeout(impl Into<Option<Duration>>);
        test_before_acquire(bool);
    }

    getters! {
        get_max_connections -> u32;
        get_min_connections -> u32;
        get_acquire_slow_threshold -> Duration;
        get_acquire_timeout -> Duration;
        get_max_lifetime -> Option<Duration>;
        get_idle_timeout -> Option<Duration>;
        get_test_before_acquire -> bool;
    }

    callbacks! {
        after_connect -> ();
        before_acquire -> bool;
        after_release -> bool;
    }
}

/// Keeps a pool from starting the task that opens and closes connections in the background.
pub(super) fn inert<DB: Database>(options: real::pool::PoolOptions<DB>) -> real::pool::PoolOptions<DB> {
    options.min_connections(0).max_lifetime(None).idle_timeout(None)
}

impl<DB: Database> From<real::pool::PoolOptions<DB>> for PoolOptions<DB> {
    fn from(options: real::pool::PoolOptions<DB>) -> Self {
        Self(options)
    }
}

impl<DB: Database> Default for PoolOptions<DB> {
    fn default() -> Self {
        Self::new()
    }
}

impl<DB: Database> Clone for PoolOptions<DB> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<DB: Database> fmt::Debug for PoolOptions<DB> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}
