//! A plot of memory over time.

use super::canvas::{BLACK, BLUE, Canvas, Colour, GREY, PALE_GREY, WHITE, text_width};
use crate::types::Result;

const SIZE: (usize, usize) = (860, 420);
/// The edges of the plot itself.
const LEFT: usize = 64;
const RIGHT: usize = SIZE.0 - 28;
const TOP: usize = 64;
const BOTTOM: usize = SIZE.1 - 48;
const COLOURS: [Colour; 3] = [BLUE, [226, 118, 20], [130, 137, 146]];

/// The PNG of three named series of MiB, with a value at each of `seconds`.
pub(crate) fn memory_plot(
    title: &str,
    seconds: &[f64],
    series: [(&str, Vec<f64>); 3],
) -> Result<Vec<u8>> {
    let mut plot = Canvas::new(SIZE.0, SIZE.1, WHITE);
    let highest = series.iter().flat_map(|(_, values)| values).copied().fold(1.0, f64::max) * 1.1;
    let last = seconds.iter().copied().fold(0.01, f64::max);
    let x = |time: f64| LEFT + (time / last * (RIGHT - LEFT) as f64) as usize;
    let y = |value: f64| BOTTOM - (value / highest * (BOTTOM - TOP) as f64) as usize;

    for (value, label) in ticks(highest) {
        plot.fill(LEFT..RIGHT, y(value)..y(value) + 1, PALE_GREY);
        plot.write((LEFT - 8).saturating_sub(text_width(&label)), y(value) - 6, &label, GREY);
    }
    for (time, label) in ticks(last) {
        plot.fill(x(time)..x(time) + 1, BOTTOM..BOTTOM + 5, GREY);
        plot.write(x(time) - text_width(&label) / 2, BOTTOM + 8, &label, GREY);
    }
    plot.fill(LEFT..RIGHT + 1, BOTTOM..BOTTOM + 1, GREY);
    plot.write(LEFT, 12, title, BLACK);
    plot.write(LEFT - 8 - text_width("MiB"), TOP - 24, "MiB", GREY);
    plot.write((LEFT + RIGHT - text_width("seconds")) / 2, BOTTOM + 26, "seconds", GREY);

    let mut legend = LEFT + 8;
    for ((name, values), colour) in series.iter().zip(COLOURS) {
        plot.fill(legend..legend + 20, TOP - 19..TOP - 16, colour);
        plot.write(legend + 26, TOP - 24, name, BLACK);
        legend += 50 + text_width(name);
        let points: Vec<_> = seconds.iter().zip(values).map(|(&t, &v)| (x(t), y(v))).collect();
        for (&from, &to) in points.iter().zip(points.iter().skip(1)) {
            let steps = from.0.abs_diff(to.0).max(from.1.abs_diff(to.1)).max(1);
            for step in 0..=steps {
                let between = |from: usize, to: usize| (from * (steps - step) + to * step) / steps;
                let (x, y) = (between(from.0, to.0), between(from.1, to.1));
                plot.fill(x..x + 2, y - 1..y + 1, colour);
            }
        }
    }
    plot.to_png()
}

/// Round numbers from 0 up to `end`, and how each is written.
fn ticks(end: f64) -> impl Iterator<Item = (f64, String)> {
    let power = (end / 8.0).log10().floor();
    let steps = [1.0, 2.0, 5.0, 10.0].map(|factor| factor * 10f64.powf(power));
    let step = steps.into_iter().find(|step| end / step <= 8.0).unwrap_or(end);
    let decimals = (-step.log10() - 1e-9).ceil() as usize;
    let values = (0..=(end / step) as usize).map(move |tick| tick as f64 * step);
    values.map(move |value| (value, format!("{value:.decimals$}")))
}
