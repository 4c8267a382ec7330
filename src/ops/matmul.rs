//! Matrix products.

use super::declare::op;
use super::{Emit, Rule, require_same_dtype};
use crate::dtype::DType;
use crate::error::{Result, ensure, error};
use crate::layout::{Shape, broadcast_into, broadcasts_to};
use crate::tensor::Operand;

op! {
    /// PyTorch's `matmul`, with its ranks and broadcasting, plus a `bias` that broadcasts to the product. A quantised
    /// operand, or a half-precision one beside a float32 one, gives float32. Two int8 operands with an int32 bias give int32.
    Core Matmul "matmul" (input, other, bias?) -> 1 {}
}

/// The dims of a product's operand before its matrix.
pub fn batch_dims<T>(dims: &[T]) -> &[T] {
    &dims[..dims.len().saturating_sub(2)]
}

fn is_plain_single(dtype: DType) -> bool {
    matches!(dtype, DType::F32 | DType::F16 | DType::BF16)
}

/// Whether a product reads a narrow operand as it is, and gives float32.
pub fn is_mixed(a: &Operand, b: &Operand) -> bool {
    let dtypes = [a.dtype(), b.dtype()];
    let readable = dtypes.iter().all(|&dtype| dtype.is_quantized() || is_plain_single(dtype));
    readable && dtypes.iter().any(|&dtype| dtype.is_quantized() || (dtype == DType::F32 && dtypes[0] != dtypes[1]))
}

/// Whether a product of int8 operands is summed in int32.
pub fn sums_bytes(inputs: &[Operand]) -> bool {
    let bias = inputs[2].if_present().map(Operand::dtype);
    [inputs[0].dtype(), inputs[1].dtype()] == [DType::I8; 2] && bias == Some(DType::I32)
}

impl Rule for Matmul {
    fn plan(&self, inputs: &[Operand], emit: Emit) -> Result<()> {
        let (a, b) = (inputs[0].shape(), inputs[1].shape());
        ensure!(!a.is_empty() && !b.is_empty(), Shape, "cannot multiply {a:?} by {b:?}: each needs at least one dim");
        let (inner_a, inner_b) = (a[a.len() - 1], b[b.len().saturating_sub(2)]);
        if inner_a != inner_b {
            let transposed = b.len() == 2 && b[1] == inner_a;
            let hint = if transposed { " If the second is a weight stored as [out, in], pass weight.t()." } else { "" };
            return Err(error!(
                Shape,
                "cannot multiply {a:?} by {b:?}: inner sizes {inner_a} and {inner_b} differ.{hint}"
            ));
        }
        let dtype = if is_mixed(&inputs[0], &inputs[1]) {
            let bias = inputs[2].if_present().map_or(DType::F32, Operand::dtype);
            ensure!(is_plain_single(bias), DType, "cannot add a {bias} bias to a float32 product; cast it");
            DType::F32
        } else if sums_bytes(inputs) {
            DType::I32
        } else {
            require_same_dtype(inputs)?;
            inputs[0].dtype()
        };
        ensure!(inputs[0].dtype() != DType::Bool, DType, "cannot multiply bool matrices; cast them first");
        let mut shape = Shape::from(batch_dims(a));
        broadcast_into(&mut shape, batch_dims(b))
            .map_err(|_| error!(Shape, "cannot multiply {a:?} by {b:?}: the batch dims do not broadcast"))?;
        shape.extend((a.len() > 1).then(|| a[a.len() - 2]));
        shape.extend((b.len() > 1).then(|| b[b.len() - 1]));
        if let Some(bias) = inputs[2].if_present().map(Operand::shape) {
            ensure!(broadcasts_to(bias, &shape), Shape, "cannot add {bias:?} to a product of shape {shape:?}");
        }
        emit(&shape, dtype)
    }
}
