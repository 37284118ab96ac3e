//! What sqlx 0.8 and 0.9 spell differently.

pub(crate) use self::this::*;

#[cfg(sqlx08)]
mod this {
    use std::borrow::Cow;

    use real::Database;

    pub(crate) type Sql<'q> = &'q str;
    pub(crate) type Arguments<'q, DB> = <DB as Database>::Arguments<'q>;
    pub(crate) type Statement<'q, DB> = <DB as Database>::Statement<'q>;
    pub(crate) type OwnedSql = Cow<'static, str>;

    /// What sqlx accepts in place of `BEGIN`.
    pub trait BeginSql: Into<OwnedSql> {
        fn into_sql(self) -> OwnedSql {
            self.into()
        }
    }

    impl<T: Into<OwnedSql>> BeginSql for T {}

    /// SQL that this crate has built.
    pub(crate) fn trusted(sql: &str) -> Sql<'_> {
        sql
    }
}

#[cfg(not(sqlx08))]
mod this {
    use real::{AssertSqlSafe, Database, SqlSafeStr, SqlStr};

    pub(crate) type Sql<'q> = SqlStr;
    pub(crate) type Arguments<'q, DB> = <DB as Database>::Arguments;
    pub(crate) type Statement<'q, DB> = <DB as Database>::Statement;
    pub(crate) type OwnedSql = SqlStr;

    /// What sqlx accepts in place of `BEGIN`.
    pub trait BeginSql: SqlSafeStr + Sized {
        fn into_sql(self) -> OwnedSql {
            self.into_sql_str()
        }
    }

    impl<T: SqlSafeStr> BeginSql for T {}

    /// SQL that this crate has built.
    pub(crate) fn trusted(sql: &str) -> Sql<'_> {
        AssertSqlSafe(sql).into_sql_str()
    }
}
