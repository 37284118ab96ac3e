//! What `#[sqlx::test]` expands to: sqlx sets the database up, and the test gets our handles on it.

use std::any::Any;
use std::cell::Cell;

use real::Database;
pub use real::testing::*;

use crate::handles::{Options, Pool, PoolConnection, PoolOptions};
use crate::migrate::Migrator;

#[expect(missing_debug_implementations, reason = "sqlx's own has none")]
pub struct TestArgs(real::testing::TestArgs);

impl TestArgs {
    pub fn new(test_path: &'static str) -> Self {
        Self(real::testing::TestArgs::new(test_path))
    }

    pub fn migrator(&mut self, migrator: &'static Migrator) {
        self.0.migrator(Box::leak(Box::new(migrator.unrecorded())));
    }

    pub fn fixtures(&mut self, fixtures: &'static [TestFixture]) {
        self.0.fixtures(fixtures);
    }
}

pub trait TestFn {
    type Output;

    fn run_test(self, args: TestArgs) -> Self::Output;
}

thread_local! {
    /// sqlx takes a function pointer, which cannot capture the test. It calls it on the same thread.
    static TEST: Cell<Option<Box<dyn Any>>> = const { Cell::new(None) };
}

fn take_test<T: 'static>() -> T {
    *TEST.take().and_then(|test| test.downcast().ok()).expect("the test was put there just before")
}

macro_rules! test_fn {
    ($($name:ident: $real:ty => $ours:ty),*) => {
        impl<DB: Database, Fut: Future + 'static> TestFn for fn($($ours),*) -> Fut
        where
            fn($($real),*) -> Fut: real::testing::TestFn<Output = Fut::Output>,
        {
            type Output = Fut::Output;

            fn run_test(self, args: TestArgs) -> Fut::Output {
                TEST.set(Some(Box::new(self)));
                let relay: fn($($real),*) -> Fut = |$($name),*| take_test::<Self>()($($name.into()),*);
                real::testing::TestFn::run_test(relay, args.0)
            }
        }
    };
}

test_fn!(pool: real::Pool<DB> => Pool<DB>);
test_fn!(conn: real::pool::PoolConnection<DB> => PoolConnection<DB>);
test_fn!(settings: real::pool::PoolOptions<DB> => PoolOptions<DB>, options: Options<DB> => Options<DB>);

impl<Fut: Future> TestFn for fn() -> Fut {
    type Output = Fut::Output;

    fn run_test(self, args: TestArgs) -> Fut::Output {
        real::testing::TestFn::run_test(self, args.0)
    }
}
