import torch
from hypothesis import given
from hypothesis import strategies as st

from azr.model.transfer import padded_size, send

SHAPES = st.lists(st.integers(0, 5), min_size=1, max_size=2)
DTYPES = st.sampled_from([torch.bool, torch.int32, torch.int64, torch.float32])


@given(st.lists(st.tuples(SHAPES, DTYPES), min_size=1, max_size=5))
def test_tensors_of_any_shape_and_type_arrive_as_they_were(kinds):
    tensors = [torch.randint(3, shape).to(dtype) for shape, dtype in kinds]
    torch.testing.assert_close(send(tensors, torch.device("cpu")), tensors)


def test_padded_sizes_are_few_and_waste_little():
    sizes = {count: padded_size(count, 128) for count in range(16_385)}
    assert len(set(sizes.values())) == 24
    assert all(n <= size <= max(n + 128, 1.25 * n) and size % 128 == 0 for n, size in sizes.items())
