//! The manual. Start with [`flows`], which defines the words, and go on to [`adopting`].

/// Shows each page in rustdoc. The examples of those before the `;` are doctests here, and the others' belong to the
/// crates that they are about.
macro_rules! pages {
    ($($tested:ident)*; $($other:ident)*) => {
        $(
            #[cfg(doctest)]
            #[doc = include_str!(concat!("../docs/", stringify!($tested), ".md"))]
            mod $tested {}
        )*
        pages!(@show $($tested)* $($other)*);
    };
    (@show $($page:ident)*) => {$(
        #[cfg(not(doctest))]
        #[doc = tower_replay_macros::manual_page!($page)]
        pub mod $page {}
    )*};
}

pages! {
    flows adopting startup testing suites pins http values redaction operating sagas pipelines validation format;
    queries cli durable durable_operations performance architecture
}

#[cfg(doctest)]
#[doc = include_str!("../README.md")]
mod readme {}
