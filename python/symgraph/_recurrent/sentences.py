"""Words as numbers, and batches of sentences of about one length."""

import bisect
import itertools
import logging
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Sequence
from typing import Any

import numpy as np

from symgraph._array.ndarray import NDArray, array
from symgraph._base.types import Array, DTypeLike, core_dtype, numpy_dtype
from symgraph._model.batches import DataBatch, DataDesc, DataIter


def encode_sentences(
    sentences: Iterable[Iterable[Hashable]],
    vocab: dict[Any, int] | None = None,
    invalid_label: int = -1,
    invalid_key: Hashable = "\n",
    start_label: int = 0,
    unknown_token: Hashable = None,
) -> tuple[list[list[int]], dict[Any, int]]:
    """The sentences as numbers, and the vocabulary. New words get the free numbers from `start_label` on.

    A given `vocab` gains no word but `unknown_token`, which stands for all that it lacks. Without one they are errors.
    """
    known = {invalid_key: invalid_label} if vocab is None else vocab
    taken = {invalid_label, *known.values()}
    free = (label for label in itertools.count(start_label) if label not in taken)

    def encode(word: Hashable) -> int:
        if vocab is not None and word not in known:
            if unknown_token is None:
                raise ValueError(f"{word!r} is not in the vocabulary; pass an unknown_token to stand for such words")
            word = unknown_token
        if word not in known:
            known[word] = next(free)
        return known[word]

    return [[encode(word) for word in sentence] for sentence in sentences], known


def _padded(sentences: Sequence[Sequence[int]], length: int, padding: int, dtype: DTypeLike) -> Array:
    rows = np.array([[*sentence, *[padding] * (length - len(sentence))] for sentence in sentences])
    stored = rows.astype(numpy_dtype(core_dtype(dtype)))
    if rows.dtype.kind in "iu" and (stored != rows).any():
        raise ValueError(f"{stored.dtype} cannot hold the word {rows[stored != rows][0]}; pass a wider dtype")
    return stored


class BucketSentenceIter(DataIter):
    """Batches for a language model: each word's label is the next word. Shuffling draws on `numpy.random`.

    A sentence is padded with `invalid_label` to the least of the `buckets` that holds it, which is its batch's
    `bucket_key`. By default every length that fills a batch is a bucket. Sentences too long for any are dropped, and
    so is each bucket's short last batch.
    """

    def __init__(
        self,
        sentences: Sequence[Sequence[int]],
        batch_size: int,
        buckets: Sequence[int] | None = None,
        invalid_label: int = -1,
        data_name: str = "data",
        label_name: str = "softmax_label",
        dtype: DTypeLike = "float32",
        layout: str = "NT",
    ) -> None:
        super().__init__(batch_size)
        if layout not in ("NT", "TN"):
            raise ValueError(f"layout must be 'NT' or 'TN', not {layout!r}")
        if batch_size < 1:
            raise ValueError(f"batch_size must be positive, not {batch_size}")
        self.data_name, self.label_name, self.invalid_label = data_name, label_name, invalid_label
        self.dtype, self.layout, self.major_axis = dtype, layout, layout.index("N")

        if buckets is None or len(buckets) == 0:
            buckets = [size for size, count in Counter(map(len, sentences)).items() if size and count >= batch_size]
        lengths = sorted(map(int, buckets))
        members = defaultdict(list)
        for sentence in sentences:
            members[bisect.bisect_left(lengths, len(sentence))].append(sentence)
        too_long = members.pop(len(lengths), [])
        if not members:
            raise ValueError(f"no sentence fits the buckets {lengths}")
        if too_long:
            logging.warning("Dropped %d sentences of more than %d words", len(too_long), lengths[-1])

        self.buckets = [lengths[index] for index in sorted(members)]
        self.data = [_padded(members[index], lengths[index], invalid_label, dtype) for index in sorted(members)]
        self.default_bucket_key = self.buckets[-1]
        self.provide_data, self.provide_label = self._described(self.default_bucket_key)
        # The bucket and the first row of each batch.
        self.idx = [
            (bucket, start)
            for bucket, rows in enumerate(self.data)
            for start in range(0, len(rows) - batch_size + 1, batch_size)
        ]
        self.reset()

    def _described(self, length: int) -> tuple[list[DataDesc], list[DataDesc]]:
        shape = (length, self.batch_size) if self.major_axis else (self.batch_size, length)
        described = (shape, self.data[0].dtype.type, self.layout)
        return [DataDesc(self.data_name, *described)], [DataDesc(self.label_name, *described)]

    def _laid_out(self, rows: Array) -> list[NDArray]:
        return [array(rows.T if self.major_axis else rows, dtype=rows.dtype)]

    def reset(self) -> None:
        self.curr_idx = 0
        self.idx = [self.idx[index] for index in np.random.permutation(len(self.idx))]
        for rows in self.data:
            np.random.shuffle(rows)

    def next(self) -> DataBatch:
        if self.curr_idx == len(self.idx):
            raise StopIteration
        bucket, start = self.idx[self.curr_idx]
        self.curr_idx += 1
        words, length = self.data[bucket][start : start + self.batch_size], self.buckets[bucket]
        following = np.full_like(words, self.invalid_label)
        following[:, :-1] = words[:, 1:]
        return DataBatch(self._laid_out(words), self._laid_out(following), 0, None, length, *self._described(length))
