//! Loading runs from the files that people have, and saving them.

mod choosing;
mod damage;
mod fuzz;
mod limits;
mod messages;
mod samples;
mod shapes;
mod support;
