//! Plots in SVG: lines for `bench`, and bars for `analyze`.
//!
//! [`lines`] and [`bars`] place their data in an [`area`] between two axes, and draw through
//! [`svg`].

mod area;
mod axis;
mod bars;
mod file;
mod lines;
mod log_steps;
mod svg;

pub use bars::{BarPanel, bar_plot};
pub use file::{PlotFile, write_plot};
pub use lines::{LinePlot, Series};
pub use log_steps::LogSteps;
