//! The few SVG elements that the plots need.

use std::fmt::{self, Write as _};

use crate::common::text::escape;

/// Pixels from the left, and from the top.
pub type Point = (i32, i32);

/// Which part of a text lies at its point.
#[derive(Clone, Copy, Debug)]
pub enum Anchor {
    Start,
    Middle,
    End,
    /// The middle, of a text that runs upwards.
    Upright,
}

#[derive(Debug)]
pub struct Svg(String);

impl Svg {
    /// A white page.
    pub fn new(width: i32, height: i32) -> Self {
        let mut svg = Self(String::new());
        svg.add(format_args!(
            r#"<svg width="{width}" height="{height}" viewBox="0 0 {width} {height}" {}>"#,
            r#"font-family="sans-serif" xmlns="http://www.w3.org/2000/svg""#
        ));
        svg.rectangle((0, 0), (width, height), "#FFFFFF", 1.0);
        svg
    }

    /// Draws the text, escaped, and centred vertically on the point.
    pub fn text(&mut self, (x, y): Point, anchor: Anchor, size: u8, text: &str) {
        let text = escape(text).replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
        let placement = match anchor {
            Anchor::Start => "",
            Anchor::Middle => r#" text-anchor="middle""#,
            Anchor::End => r#" text-anchor="end""#,
            Anchor::Upright => &format!(r#" text-anchor="middle" transform="rotate(270 {x} {y})""#),
        };
        self.add(format_args!(
            r#"<text x="{x}" y="{y}" dy="0.35em" font-size="{size}"{placement}>{text}</text>"#
        ));
    }

    pub fn polyline(&mut self, points: &[Point], colour: &str, width: u8) {
        let points: Vec<_> = points.iter().map(|(x, y)| format!("{x},{y}")).collect();
        let points = points.join(" ");
        self.add(format_args!(
            r#"<polyline fill="none" stroke="{colour}" stroke-width="{width}" points="{points}"/>"#
        ));
    }

    pub fn rectangle(&mut self, (x, y): Point, (right, bottom): Point, colour: &str, opacity: f64) {
        let (width, height) = (right - x, bottom - y);
        let paint = format_args!(r#"fill="{colour}" opacity="{opacity}""#);
        self.add(format_args!(
            r#"<rect x="{x}" y="{y}" width="{width}" height="{height}" {paint}/>"#
        ));
    }

    pub fn dot(&mut self, (x, y): Point, colour: &str) {
        self.add(format_args!(r#"<circle cx="{x}" cy="{y}" r="3" fill="{colour}"/>"#));
    }

    pub fn finish(self) -> String {
        self.0 + "</svg>\n"
    }

    fn add(&mut self, element: fmt::Arguments<'_>) {
        let _ = writeln!(self.0, "{element}");
    }
}
