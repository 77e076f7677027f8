//! Markdown tables of figures and their ratios.

use std::{fmt, iter, path::Path};

use super::{chart::draw_ratios, rounds::geometric_mean};

/// A column that divides one contender's figure by another's.
#[derive(Clone, Copy)]
pub struct Ratio {
    pub heading: &'static str,
    pub of: &'static str,
    pub over: &'static str,
}

/// A row for each case, with a figure for each contender and then the ratios.
pub struct Comparison {
    headings: Vec<&'static str>,
    label_count: usize,
    ratios: Vec<(usize, usize)>,
    rows: Vec<(Vec<String>, Vec<f64>)>,
}

impl Comparison {
    /// `labels` head the columns that describe a case. A ratio is left out if one of its contenders
    /// is.
    pub fn new(labels: &[&'static str], contenders: &[&'static str], ratios: &[Ratio]) -> Self {
        let column = |name| contenders.iter().position(|&each| each == name);
        let (ratio_headings, ratios): (Vec<_>, _) = ratios
            .iter()
            .filter_map(|ratio| Some((ratio.heading, (column(ratio.of)?, column(ratio.over)?))))
            .unzip();
        let headings = [labels, contenders, &ratio_headings].concat();
        Self { headings, label_count: labels.len(), ratios, rows: Vec::new() }
    }

    /// Adds a case, with its figures in the order of the contenders.
    pub fn row(&mut self, labels: &[&dyn fmt::Display], figures: Vec<f64>) {
        assert_eq!(labels.len() + figures.len() + self.ratios.len(), self.headings.len());
        self.rows.push((labels.iter().map(ToString::to_string).collect(), figures));
    }

    /// Draws the first two ratios of each row. `label` names a row from its label columns.
    pub fn draw(&self, path: &Path, label: impl Fn(&[String]) -> String) {
        let first = self.headings.len() - self.ratios.len();
        let ratios = |figures: &[f64]| {
            [0, 1].map(|at| figures[self.ratios[at].0] / figures[self.ratios[at].1])
        };
        let rows: Vec<_> =
            self.rows.iter().map(|(labels, figures)| (label(labels), ratios(figures))).collect();
        draw_ratios(path, [self.headings[first], self.headings[first + 1]], &rows)
            .expect("no chart");
    }

    fn cells(&self, labels: &[String], figures: &[f64]) -> Vec<String> {
        let shown = figures.iter().map(|&figure| {
            let decimals = if figure < 10.0 { 2 } else { 0 };
            format!("{figure:.decimals$}")
        });
        let ratios = self.ratios.iter().map(|&(of, over)| times(figures[of] / figures[over]));
        labels.iter().cloned().chain(shown).chain(ratios).collect()
    }

    fn means(&self) -> Vec<String> {
        let blanks = iter::repeat_n(String::new(), self.headings.len() - self.ratios.len() - 1);
        let means = self.ratios.iter().map(|&(of, over)| {
            times(geometric_mean(self.rows.iter().map(|(_, row)| row[of] / row[over])))
        });
        iter::once("geometric mean".to_owned()).chain(blanks).chain(means).collect()
    }
}

fn times(ratio: f64) -> String {
    let decimals = if ratio < 1.0 { 3 } else { 2 };
    format!("{ratio:.decimals$}×")
}

impl fmt::Display for Comparison {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut lines: Vec<Vec<String>> = vec![self.headings.iter().map(|&h| h.into()).collect()];
        lines.extend(self.rows.iter().map(|(labels, figures)| self.cells(labels, figures)));
        if self.rows.len() > 1 && !self.ratios.is_empty() {
            lines.push(self.means());
        }
        let widths: Vec<usize> = (0..self.headings.len())
            .map(|column| lines.iter().map(|line| line[column].chars().count()).fold(3, usize::max))
            .collect();
        let is_label = |column| column < self.label_count;
        let rule = widths.iter().enumerate().map(|(column, width)| {
            "-".repeat(width - 1) + if is_label(column) { "-" } else { ":" }
        });
        lines.insert(1, rule.collect());
        for line in lines {
            for (column, (cell, width)) in line.iter().zip(&widths).enumerate() {
                if is_label(column) {
                    write!(f, "| {cell:<width$} ")?;
                } else {
                    write!(f, "| {cell:>width$} ")?;
                }
            }
            writeln!(f, "|")?;
        }
        Ok(())
    }
}
