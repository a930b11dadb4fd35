//! Scripted stories on the simulator. Its checkers watch every step of each.

mod closing;
mod discovery;
mod forgery;
mod lanes;
mod repair;
mod sabotage;
mod scale;
mod stage;
mod stalls;
