import dataclasses
import tracemalloc

import numpy as np
import pytest

from fairjax.data.dataset import Dataset
from fairjax.data.images import Frame, UnreadableImage
from fairjax.data.pipeline.feed import ShuffledFeed
from fairjax.data.pipeline.loader import training_batches
from fairjax.data.pipeline.unreadable import UnreadableTally
from fairjax.errors import InputError
from fairjax.evaluators.embedding import embed_dataset


@dataclasses.dataclass
class Numbered:
    """Every pixel of image i is i."""

    size: int
    broken: frozenset

    def name(self, index):
        return f"{index}.png"

    def read(self, index):
        if index in self.broken:
            raise UnreadableImage("it is broken")
        return np.full((self.size, self.size, 3), index % 256, np.uint8)


def dataset_of(count, *, size=2, broken=()):
    return Dataset(Numbered(size, frozenset(broken)), Frame(size), np.arange(count), {"label": np.arange(count) * 10})


def test_each_epoch_is_a_new_permutation_whatever_the_order_of_asking():
    feed = ShuffledFeed(dataset_of(22), batch_size=5, seed=1)
    backwards = [feed(step).arrays["index"].tolist() for step in reversed(range(8))][::-1]
    streamed = [batch.arrays["index"].tolist() for batch in training_batches(feed, range(2, 8), threads=3, workers=0)]
    first, second = np.ravel(backwards[:4]).tolist(), np.ravel(backwards[4:]).tolist()
    assert streamed == backwards[2:]
    assert len(set(first)) == len(set(second)) == 20 and first != second
    assert ShuffledFeed(dataset_of(22), batch_size=5, seed=2)(0).arrays["index"].tolist() != backwards[0]


def test_an_unreadable_image_is_named_and_replaced_with_its_label_repeatably():
    dataset = dataset_of(10, broken={3, 4})
    batch, again = (ShuffledFeed(dataset, batch_size=10, seed=0, cache_mb=cache)(0) for cache in (0, 1))
    assert batch.unreadable == again.unreadable == {"3.png": "it is broken", "4.png": "it is broken"}
    index = batch.arrays["index"]
    assert set(index) == set(range(10)) - {3, 4} and index.tolist() == again.arrays["index"].tolist()
    assert batch.arrays["image"][:, 0, 0, 0].tolist() == index.tolist() == (batch.arrays["label"] // 10).tolist()


def test_many_unreadable_images_stop_the_work():
    tally = UnreadableTally(500, 0.01)
    for _ in range(2):
        tally.add({f"{index}.png": "it is broken" for index in range(5)})
    with pytest.raises(InputError, match=r"6 images cannot be read.*5\.png"):
        tally.add({"5.png": "it is broken"})
    with pytest.raises(InputError, match="Hardly any"):
        ShuffledFeed(dataset_of(4, broken=range(4)), batch_size=2, seed=0)(0)


def test_the_cache_holds_no_more_than_it_is_allowed():
    feed = ShuffledFeed(dataset_of(400, size=128), batch_size=10, seed=0, cache_mb=1)  # 19 MB of images.
    tracemalloc.start()
    for step in range(feed.steps_per_epoch):
        feed(step)
    held = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert 0.9 < held / 2**20 < 1.5


def test_embedding_covers_the_last_partial_batch():
    features = embed_dataset(lambda images: images[:, 0, 0, :1].astype(float), dataset_of(11), flip=True, batch_size=4)
    assert features[:, 0].tolist() == [2 * index for index in range(11)]


@pytest.mark.parametrize(("count", "sizes"), [(48, [32, 16]), (53, [32, 16]), (35, [32]), (20, [32])])
def test_the_last_batch_can_be_kept_in_whole_eights(count, sizes):
    feed = ShuffledFeed(dataset_of(count), batch_size=32, seed=0, last_batch=True)
    epoch = [feed(step).arrays["index"] for step in range(feed.steps_per_epoch, 2 * feed.steps_per_epoch)]
    assert [len(batch) for batch in epoch] == sizes
    assert len(np.unique(np.concatenate(epoch))) == min(count, sum(sizes))
