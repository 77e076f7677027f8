//! A bar chart of ratios.

use std::path::Path;

use plotters::{
    prelude::*,
    style::text_anchor::{HPos, Pos, VPos},
};

const ROW: i32 = 26;
const TOP: i32 = 56;
const LEFT: i32 = 250;
const WIDTH: i32 = 470;
const COLOURS: [RGBColor; 2] = [RGBColor(31, 94, 158), RGBColor(230, 145, 56)];

/// Draws a row for each case, with a bar for each of the two `series`, and a line at each whole ratio.
pub fn draw_ratios(
    path: &Path,
    series: [&str; 2],
    rows: &[(String, [f64; 2])],
) -> Result<(), tower::BoxError> {
    let bottom = TOP + ROW * rows.len() as i32;
    let area =
        SVGBackend::new(path, ((LEFT + WIDTH + 30) as u32, bottom as u32 + 10)).into_drawing_area();
    area.fill(&WHITE)?;
    let text = |side| TextStyle::from(("sans-serif", 15)).pos(Pos::new(side, VPos::Center));
    let top = rows.iter().flat_map(|(_, ratios)| *ratios).fold(1.0, f64::max).ceil();
    let x = |ratio: f64| LEFT + (ratio / top * f64::from(WIDTH)) as i32;

    for whole in 0..=top as u32 {
        let (x, shade) = (x(whole.into()), if whole == 1 { 0.9 } else { 0.15 });
        area.draw(&PathElement::new([(x, TOP - 4), (x, bottom)], BLACK.mix(shade)))?;
        area.draw_text(&format!("{whole}×"), &text(HPos::Center), (x, TOP - 14))?;
    }
    for (place, (name, colour)) in (0..).zip(series.into_iter().zip(COLOURS)) {
        let left = LEFT + place * 170;
        area.draw(&Rectangle::new([(left, 10), (left + 12, 22)], colour.filled()))?;
        area.draw_text(name, &text(HPos::Left), (left + 18, 16))?;
    }
    for (y, (label, ratios)) in (TOP..).step_by(ROW as usize).zip(rows) {
        area.draw_text(label, &text(HPos::Right), (LEFT - 8, y + 10))?;
        for (y, (ratio, colour)) in [y, y + 10].into_iter().zip(ratios.iter().zip(COLOURS)) {
            area.draw(&Rectangle::new([(LEFT, y), (x(*ratio), y + 9)], colour.filled()))?;
        }
    }
    Ok(area.present()?)
}
