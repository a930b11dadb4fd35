//! Scripted stories on the simulator. Its checkers watch every step of each.

mod batching;
mod behaviour;
mod budgets;
mod closing;
mod congestion;
mod crybabies;
mod delays;
mod discovery;
mod fallback;
mod feeds;
mod forgery;
mod history;
mod lanes;
mod limits;
mod links;
mod paces;
mod paths;
mod repair;
mod rings;
mod sabotage;
mod scale;
mod seeding;
mod stage;
mod stalls;
mod transports;
mod views;
