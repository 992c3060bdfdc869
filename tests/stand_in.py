"""A tiny BERT with random weights, so that tests need no download."""

import re
import string

import torch
from transformers import BertConfig, BertModel, BertTokenizer

from kg import sample


def write_tiny_bert(directory):
    words = re.findall("[a-z]{2,}", (sample.FOLDER / "lectures.csv").read_text().lower())
    letters = string.ascii_lowercase + string.digits + ".,"
    tokens = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *letters, *sorted(set(words))]
    tokens += [f"##{letter}" for letter in letters]
    BertTokenizer(vocab={token: i for i, token in enumerate(tokens)}).save_pretrained(directory)
    torch.manual_seed(0)
    config = BertConfig(
        vocab_size=len(tokens),
        hidden_size=32,
        num_hidden_layers=1,
        num_attention_heads=2,
        intermediate_size=32,
        max_position_embeddings=128,
    )
    BertModel(config).save_pretrained(directory)
    return directory
