//! A fast hash, by which ranks tell whether they hold the same bytes. It is never stored, and resists no attacker.

/// Independent running hashes, which the compiler keeps in SIMD registers.
const LANES: usize = 32;

/// For either argument fixed, it is one-to-one in the other. The shift carries a sign bit down, so that two changes of
/// sign do not cancel.
#[inline(always)]
fn mix(hash: u32, word: u32) -> u32 {
    let product = (hash ^ word).wrapping_mul(0x9e37_79b1);
    let product = (product ^ (product >> 15)).wrapping_mul(0x85eb_ca6b);
    product ^ (product >> 13)
}

/// The hash of whatever gave `hash`, and then `bytes`. It depends on their order and their number.
pub fn extend(hash: u32, bytes: &[u8]) -> u32 {
    let (blocks, rest) = bytes.as_chunks::<{ 4 * LANES }>();
    let mut lanes = [1; LANES];
    for block in blocks {
        for (lane, word) in lanes.iter_mut().zip(block.as_chunks::<4>().0) {
            *lane = mix(*lane, u32::from_le_bytes(*word));
        }
    }
    let words = lanes.into_iter().chain(rest.iter().map(|&byte| byte.into()));
    words.fold(mix(hash, bytes.len() as u32), mix)
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;

    #[test]
    fn lengths_and_pairs_of_signs_give_different_hashes() {
        let mut hashes: Vec<u32> = (0..300).map(|length| extend(0, &vec![0; length])).collect();
        for (first, second) in (0..100).flat_map(|first| (0..first).map(move |second| (first, second))) {
            let mut bytes = [0; 400];
            (bytes[4 * first + 3], bytes[4 * second + 3]) = (0x80, 0x80);
            hashes.push(extend(0, &bytes));
        }
        assert_eq!(hashes.iter().collect::<HashSet<_>>().len(), hashes.len());
    }
}
