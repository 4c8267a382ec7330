//! A fast hash, by which ranks tell whether they hold the same bytes. It is never stored, and resists no attacker.

/// For either argument fixed, it is one-to-one in the other. The rotation carries a sign bit down, so that two changes
/// of sign do not cancel.
#[inline(always)]
fn mix(hash: u64, word: u64) -> u64 {
    (hash ^ word).wrapping_mul(0x9e37_79b9_7f4a_7c15).rotate_left(27)
}

/// The hash of whatever gave `hash`, and then `bytes`. It depends on their order and their number.
pub fn extend(hash: u32, bytes: &[u8]) -> u32 {
    let (words, rest) = bytes.as_chunks::<8>();
    let (blocks, last) = words.as_chunks::<4>();
    let word = u64::from_le_bytes;
    // Four running hashes, so that no multiplication waits for the one before it.
    let lanes = blocks.iter().fold([1; 4], |[a, b, c, d], block| {
        [mix(a, word(block[0])), mix(b, word(block[1])), mix(c, word(block[2])), mix(d, word(block[3]))]
    });
    let tail = lanes.into_iter().chain(last.iter().copied().map(word)).chain(rest.iter().map(|&byte| byte.into()));
    let total = mix(tail.fold(mix(hash.into(), (bytes.len() as u64) << 32), mix), 0);
    (total ^ (total >> 32)) as u32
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
