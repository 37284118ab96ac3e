//! Runs the flow of one try: its driver, the loop that polls it, and the guards around both.

pub(super) mod background;
pub(super) mod confinement;
pub(super) mod context;
pub(super) mod driver;
pub(super) mod hash_maps;
pub(super) mod instants;
pub(super) mod leftovers;
pub(super) mod outside;
pub(super) mod player;
pub(super) mod startup;
pub(super) mod timer_rule;
pub(super) mod wall_clock;
pub(super) mod watchdog;
