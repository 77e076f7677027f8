/// Takes `rounds` samples of each contender, and gives the median of each, in their order.
///
/// A round samples every contender once, and each round starts with a different one, so that a
/// noisy moment or a warm cache does not always fall to the same contender.
pub fn interleaved_medians<C>(
    rounds: usize,
    contenders: &mut [C],
    mut sample: impl FnMut(&mut C) -> f64,
) -> Vec<f64> {
    let count = contenders.len();
    let mut samples = vec![Vec::with_capacity(rounds); count];
    for round in 0..rounds {
        for turn in (0..count).map(|turn| (round + turn) % count) {
            samples[turn].push(sample(&mut contenders[turn]));
        }
    }
    samples.into_iter().map(median).collect()
}

fn median(mut samples: Vec<f64>) -> f64 {
    samples.sort_by(f64::total_cmp);
    f64::midpoint(samples[(samples.len() - 1) / 2], samples[samples.len() / 2])
}

pub(super) fn geometric_mean(ratios: impl ExactSizeIterator<Item = f64>) -> f64 {
    let count = ratios.len() as f64;
    (ratios.map(f64::ln).sum::<f64>() / count).exp()
}
