//! The frame of an SVG plot. Marks get their colours from the page's style sheet, by the classes `s0` and `s1`.

use maud::{Markup, html};

/// Two axes, and the map from their values to coordinates.
pub struct Plot {
    pub height: f64,
    pub x: Axis,
    pub y: Axis,
}

impl Plot {
    /// The coordinates of a point, to a tenth of a pixel.
    pub fn at(&self, x: f64, y: f64) -> (f64, f64) {
        let x = LEFT + self.x.fraction(x) * (RIGHT - LEFT);
        let y = self.bottom() - self.y.fraction(y) * (self.bottom() - TOP);
        ((x * 10.0).round() / 10.0, (y * 10.0).round() / 10.0)
    }

    /// Draws the grid and the titles, and `marks` over them.
    pub fn draw(&self, y_title: &str, x_title: &str, marks: Markup) -> Markup {
        let (height, bottom) = (self.height, self.bottom());
        html! {
            svg viewBox={ "0 0 " (WIDTH) " " (height) } role="img" aria-label={ (y_title) ", by: " (x_title) } {
                @for (value, label) in self.x.labelled_ticks() {
                    @let (x, _) = self.at(value, self.y.low);
                    line x1=(x) x2=(x) y1=(TOP) y2=(bottom) {}
                    text x=(x) y=(bottom + 18.0) text-anchor="middle" { (label) }
                }
                @for (value, label) in self.y.labelled_ticks() {
                    @let (_, y) = self.at(self.x.low, value);
                    line x1=(LEFT) x2=(RIGHT) y1=(y) y2=(y) {}
                    text x=(LEFT - 8.0) y=(y + 4.0) text-anchor="end" { (label) }
                }
                text x=((LEFT + RIGHT) / 2.0) y=(height - 4.0) text-anchor="middle" { (x_title) }
                text transform={ "translate(12 " ((TOP + bottom) / 2.0) ") rotate(-90)" } text-anchor="middle" { (y_title) }
                (marks)
            }
        }
    }

    fn bottom(&self) -> f64 {
        self.height - 44.0
    }
}

/// An axis that starts and ends on a tick.
pub struct Axis {
    low: f64,
    high: f64,
    scale: fn(f64) -> f64,
    ticks: Vec<f64>,
    label: fn(f64) -> String,
}

impl Axis {
    /// `None` if there are no values.
    pub fn logarithmic(
        values: impl Iterator<Item = f64> + Clone,
        label: fn(f64) -> String,
    ) -> Option<Self> {
        // The margin keeps marks off the frame, and gives a single value some range.
        let (min, max) = (values.clone().reduce(f64::min)? / 1.05, values.reduce(f64::max)? * 1.05);
        let steps: &[f64] = if max / min > 1000.0 { &[1.0] } else { &[1.0, 2.0, 5.0] };
        let round: Vec<_> = (-10..=12)
            .flat_map(|power| steps.iter().map(move |step| step * 10f64.powi(power)))
            .collect();
        let first = round.iter().rposition(|&tick| tick <= min)?;
        let last = round.iter().position(|&tick| tick >= max)?;
        Some(Self {
            low: round[first],
            high: round[last],
            scale: f64::ln,
            ticks: round[first..=last].to_vec(),
            label,
        })
    }

    /// From zero to a percentage.
    pub fn linear(max: f64, label: fn(f64) -> String) -> Self {
        let step = [1.0, 2.0, 5.0, 10.0].into_iter().find(|step| max <= step * 5.0).unwrap_or(20.0);
        let steps = (max / step).ceil().max(1.0);
        let ticks = (0..=steps as u32).map(|index| f64::from(index) * step).collect();
        Self { low: 0.0, high: steps * step, scale: |value| value, ticks, label }
    }

    fn fraction(&self, value: f64) -> f64 {
        let [value, low, high] = [value, self.low, self.high].map(self.scale);
        (value - low) / (high - low)
    }

    /// Ticks are round, so their labels do without the zeros after the point.
    fn labelled_ticks(&self) -> impl Iterator<Item = (f64, String)> {
        self.ticks
            .iter()
            .map(|&tick| (tick, (self.label)(tick).replace(".00 ", " ").replace(".0 ", " ")))
    }
}

const WIDTH: f64 = 860.0;
const LEFT: f64 = 76.0;
const RIGHT: f64 = WIDTH - 32.0;
const TOP: f64 = 12.0;
