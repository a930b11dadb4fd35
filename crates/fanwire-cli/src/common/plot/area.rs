//! The area of a page between a plot's two axes.

use super::axis::Axis;
use super::svg::{Anchor, Point, Svg};

const LABEL_SIZE: u8 = 13;
const TICK_LENGTH: i32 = 5;
const GRID_COLOUR: &str = "#E0E0E0";
const AXIS_COLOUR: &str = "#000000";

/// The axes' labels and titles lie outside the area: within 100 pixels to its left, and 45 below
/// it.
pub struct PlotArea<'a> {
    pub x: &'a Axis,
    pub y: &'a Axis,
    pub top_left: Point,
    pub bottom_right: Point,
}

impl PlotArea<'_> {
    /// Where these values lie on the page.
    pub fn point(&self, (x, y): (f64, f64)) -> Point {
        let ((left, top), (right, bottom)) = (self.top_left, self.bottom_right);
        (self.x.position(x, left, right), self.y.position(y, bottom, top))
    }

    /// Draws the grid and the axes, with their labels and titles.
    pub fn draw(&self, svg: &mut Svg) {
        let ((left, top), (right, bottom)) = (self.top_left, self.bottom_right);
        for (value, label) in self.x.ticks() {
            let x = self.x.position(value, left, right);
            svg.polyline(&[(x, top), (x, bottom)], GRID_COLOUR, 1);
            svg.polyline(&[(x, bottom), (x, bottom + TICK_LENGTH)], AXIS_COLOUR, 1);
            svg.text((x, bottom + 16), Anchor::Middle, LABEL_SIZE, &label);
        }
        for (value, label) in self.y.ticks() {
            let y = self.y.position(value, bottom, top);
            svg.polyline(&[(left, y), (right, y)], GRID_COLOUR, 1);
            svg.polyline(&[(left - TICK_LENGTH, y), (left, y)], AXIS_COLOUR, 1);
            svg.text((left - 10, y), Anchor::End, LABEL_SIZE, &label);
        }
        svg.polyline(&[(left, top), (left, bottom), (right, bottom)], AXIS_COLOUR, 1);
        svg.text((left.midpoint(right), bottom + 38), Anchor::Middle, LABEL_SIZE, &self.x.title);
        svg.text((left - 90, top.midpoint(bottom)), Anchor::Upright, LABEL_SIZE, &self.y.title);
    }
}
