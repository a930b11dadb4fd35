//! Scripted stories on the simulator. Its checkers watch every step of each.

mod batching;
mod budgets;
mod closing;
mod congestion;
mod crybabies;
mod delays;
mod discovery;
mod feeds;
mod forgery;
mod lanes;
mod limits;
mod paces;
mod repair;
mod sabotage;
mod scale;
mod stage;
mod stalls;
