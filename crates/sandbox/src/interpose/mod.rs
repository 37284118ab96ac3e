//! The stand-ins for libc's functions. All of the crate's `unsafe` is under this module.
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
        stand_in!(fn $name($($arg: $type),*) -> $output as unsafe extern "C-unwind" fn($($type),*) -> $output, |$real| $body);
    };
    (fn $name:ident($($arg:ident: $type:ty),*) -> $output:ty as $pointer:ty, |$real:ident| $body:expr) => {
        const _: () = {
            static REAL: $crate::interpose::real::Real =
                $crate::interpose::real::Real::named(concat!(stringify!($name), "\0"));

            // Looking a function up is not safe in a signal handler or after a fork, so it is done as the program loads.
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

mod clock;
mod entropy;
mod real;
#[cfg(target_os = "linux")]
mod syscall;
mod threads;

pub(crate) use self::entropy::draw_as_crates_do;
