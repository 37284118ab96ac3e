//! The stand-ins for libc's functions.
//!
//! A program's own definition of a symbol wins over a shared library's. So once this crate is linked, std, every other
//! crate and any C that is compiled in call these functions. Each looks at the calling thread's marks, and for a thread
//! with none goes straight on to libc's function of the same name.
//!
//! Every stand-in has the contract of the function that it replaces. The safety comments rely on that.

/// Defines a stand-in, in whose body `real` is libc's function.
///
/// Write `as` and a type after the signature where libc's function is variadic.
macro_rules! stand_in {
    (fn $name:ident($($arg:ident: $type:ty),*) -> $output:ty, |$real:ident| $body:expr) => {
        stand_in!(
            fn $name($($arg: $type),*) -> $output as unsafe extern "C-unwind" fn($($type),*) -> $output,
            |$real| $body
        );
    };
    (fn $name:ident($($arg:ident: $type:ty),*) -> $output:ty as $pointer:ty, |$real:ident| $body:expr) => {
        const _: () = {
            static REAL: $crate::interpose::real::Real =
                $crate::interpose::real::Real::named(concat!(stringify!($name), "\0"));

            // Looking a function up is not safe in a signal handler or after a fork, so it is done at load time.
            #[used]
            #[cfg_attr(target_os = "linux", unsafe(link_section = ".init_array"))]
            #[cfg_attr(target_os = "macos", unsafe(link_section = "__DATA,__mod_init_func"))]
            static AT_LOAD: extern "C" fn() = {
                extern "C" fn look_up() {
                    REAL.find();
                }
                look_up
            };

            // glibc cancels a thread by unwinding it, which `extern "C"` would turn into an abort.
            #[unsafe(no_mangle)]
            unsafe extern "C-unwind" fn $name($($arg: $type),*) -> $output {
                // SAFETY: the address is that of libc's function of this name, whose signature this is.
                let $real = unsafe { std::mem::transmute::<*mut libc::c_void, $pointer>(REAL.address()) };
                $body
            }
        };
    };
}

/// Defines stand-ins that a guard can refuse. After each signature come the result of a refused call, and its targets.
macro_rules! guarded {
    ($(fn $name:ident($($arg:ident: $type:ty),*) -> $output:ty, $refused:expr, $targets:expr;)*) => {$(
        stand_in!(fn $name($($arg: $type),*) -> $output, |real| {
            // SAFETY: the targets are read from the caller's own arguments, as libc would read them, and then libc gets
            // those arguments unchanged.
            unsafe {
                let is_refused = $crate::interpose::refuse::is_refused(stringify!($name), || $targets);
                if is_refused { $refused } else { real($($arg),*) }
            }
        });
    )*};
}

mod address;
mod clock;
mod descriptors;
mod entropy;
mod files;
mod network;
mod programs;
mod real;
mod refuse;
#[cfg(target_os = "linux")]
mod syscall;
mod threads;
mod waits;

pub(crate) use self::entropy::draw_as_crates_do;
