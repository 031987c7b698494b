"""The stock operators that need no replacement. Every other operator on floats is replaced or reported.

`tests/portable/sweep.py` compares them across CPU targets. None of their kernels holds `a * b + c`, which a compiler
may fuse, or a sum whose order depends on vector width or threads.
"""

# They only move, compare or count numbers, of any dtype.
_MOVES = """
    _assert_async _efficientzerotensor _functional_assert_async _local_scalar_dense _reshape_alias _stack _unique
    _unique2 all any as_strided cat channel_shuffle conj_physical count_nonzero empty empty_strided eq equal eye fill
    flip from_file gather im2col index index_fill index_select is_set_to isin isnan logical_and logical_not logical_or
    logical_xor masked_fill masked_scatter masked_select narrow_copy native_channel_shuffle ne nonzero
    nonzero_static pixel_shuffle pixel_unshuffle random randperm reflection_pad1d reflection_pad2d reflection_pad3d
    repeat_interleave replication_pad1d replication_pad2d replication_pad3d resize roll scatter set take tril
    tril_indices triu triu_indices unfold unique_consecutive unique_dim unique_dim_consecutive view where zero
    _aminmax _cummax_helper _cummin_helper adaptive_max_pool2d adaptive_max_pool3d amax amin aminmax argmax argmin
    bucketize clamp clamp_max clamp_min fmax fmin fractional_max_pool2d fractional_max_pool3d ge gt hardshrink
    hardshrink_backward hardtanh hardtanh_backward heaviside isneginf isposinf kthvalue le lt max maximum
    max_pool2d_with_indices max_pool3d_with_indices median min minimum mode nan_to_num nanmedian relu searchsorted sign
    signbit softshrink_backward threshold threshold_backward topk
    upsample_nearest1d upsample_nearest2d upsample_nearest3d
    bitwise_and bitwise_not bitwise_or bitwise_xor
    _fused_sdp_choice _amp_foreach_non_finite_check_and_unscale _amp_update_scale
"""

# Each step is one IEEE 754 operation, and the steps come in one order.
_ROUNDS = """
    _prelu_kernel _prelu_kernel_backward ceil copysign floor floor_divide fmod frac frexp leaky_relu
    leaky_relu_backward nextafter remainder round softshrink trunc
    adaptive_max_pool2d_backward adaptive_max_pool3d_backward bincount col2im fractional_max_pool2d_backward
    fractional_max_pool3d_backward max_pool2d_with_indices_backward max_pool3d_with_indices_backward
    reflection_pad1d_backward reflection_pad2d_backward reflection_pad3d_backward replication_pad1d_backward
    replication_pad2d_backward replication_pad3d_backward unfold_backward
    upsample_nearest1d_backward upsample_nearest2d_backward upsample_nearest3d_backward
    _upsample_nearest_exact1d_backward _upsample_nearest_exact2d_backward _upsample_nearest_exact3d_backward
    _adaptive_avg_pool2d _adaptive_avg_pool2d_backward _adaptive_avg_pool3d _adaptive_avg_pool3d_backward
    adaptive_avg_pool2d adaptive_avg_pool3d adaptive_avg_pool3d_backward avg_pool2d avg_pool2d_backward avg_pool3d
    avg_pool3d_backward
"""

# As those, but not for complex numbers, where even `neg` gives zeros whose sign depends on the CPU. Calls are checked.
_REAL = "abs angle cumprod cumsum div mul neg reciprocal sgn trace"

# They leave their arithmetic to other operators, which answer for it.
_COMPOSED = """
    _assert_scalar _assert_tensor_metadata _batch_norm_no_update _batch_norm_with_update_functional _chunk_cat _conj
    _conj_physical _convolution _euclidean_dist _fw_primal _has_same_storage_numel _is_all_true _is_any_true _lazy_clone
    _linalg_check_errors _make_dual _native_batch_norm_legit_functional _native_batch_norm_legit_no_training _neg_view
    _new_zeros_with_same_feature_meta _pack_padded_sequence _pin_memory _print _resize_output _safe_softmax _trilinear
    _unsafe_index _unsafe_index_put _unsafe_masked_index _unsafe_masked_index_put_accumulate _unsafe_view
    adaptive_avg_pool1d affine_grid_generator alias allclose as_strided_scatter avg_pool1d bartlett_window
    binary_cross_entropy_with_logits blackman_window block_diag celu clone constant_pad_nd conv_tbc copy cummax cummin
    deg2rad dense_dim detach diag_embed diagonal diagonal_backward diagonal_scatter dist embedding embedding_renorm
    empty_like empty_permuted expand full full_like hamming_window hann_window index_put is_coalesced is_pinned
    is_same_size isinf ldexp lift lift_fresh linear log_softmax logcumsumexp logsumexp masked_scatter_backward
    multinomial mv mvlgamma native_dropout native_dropout_backward new_empty new_empty_strided new_full new_ones
    new_zeros normal_functional ones ones_like permute rad2deg rand rand_like randint randint_like randn randn_like
    repeat resize_as rot90 rrelu_with_noise_backward rrelu_with_noise_functional scalar_tensor select select_backward
    select_scatter slice slice_backward slice_inverse slice_scatter soft_margin_loss soft_margin_loss_backward softmax
    sparse_dim split split_with_sizes squeeze stack sym_constrain_range sym_constrain_range_for_size t transpose unbind
    unsafe_split unsafe_split_with_sizes unsqueeze zeros zeros_like
"""

_EXACT = frozenset((_MOVES + _ROUNDS + _COMPOSED).split())
_EXACT_FOR_REALS = frozenset(_REAL.split())


def family(name: str) -> str:
    """`add`, for `add_.Tensor` and every other overload of it."""
    return name.partition(".")[0].removesuffix("_")


def is_exact_for_reals(name: str) -> bool:
    """Whether an overload's stock kernel is exact unless it computes with complex numbers."""
    return family(name) in _EXACT_FOR_REALS or (family(name) == "scatter" and "reduce" in name)  # It may multiply.


def is_exact(name: str) -> bool:
    """Whether an overload's stock kernel can be left unwatched. Copies of views and loops over lists can."""
    operator = family(name)
    is_copy = operator.endswith("_copy") and operator != "index_copy"
    return (operator in _EXACT or is_copy or operator.startswith("_foreach_")) and not is_exact_for_reals(name)
