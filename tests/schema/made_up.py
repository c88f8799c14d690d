"""Random records that follow the lexicons, and random damage to them."""

from layers_map.schema.lexicon import definition

URI = "at://did:web:a.example/pub.layers.media.media/a"
CID = "bafkreiccldh766hwcnuxnf2wh6jgzepf2nlu2lvcllt63eww5p6chi4ity"
FORMATTED = {
    "at-uri": URI,
    "cid": CID,
    "datetime": "2024-05-17T09:30:00Z",
    "did": "did:web:a.example",
    "uri": "https://a.example/b",
}
# Damage that JSON Schema can see as well as the models can.
PLAIN_DAMAGE = [
    *(None, True, -1, 0, 1001, 2**53, -(2**53), 1.5, [], {}, [None], {"$link": "."}),
    *("", "a b", URI + "\n", URI + "/", *("x" * size for size in (33, 65, 2049, 4097))),
]
SUBTLE_DAMAGE = [
    *(5.0, "2023-02-29T00:00:00Z", "x" * 129, "x" * 513, "https://a.example/é\u00a0"),
    *(letter * size for letter in "µ脑🧠" for size in (8, 9, 16, 17, 22, 33, 43, 65, 129)),
]


def record(nsid, random, *, rare=True):
    """`rare` allows blobs and unions."""
    return {"$type": nsid, **_value(definition(nsid), random, rare)}


def damage(value, random, choices):
    """Replace, drop or add one field or entry, somewhere in the value."""
    parent = random.choice([node for node in _containers(value) if node])
    if isinstance(parent, list):
        parent[random.randrange(len(parent))] = random.choice(choices)
    elif random.random() < 0.15:
        del parent[random.choice(list(parent))]
    else:
        parent[random.choice([*parent, *parent, "newer", "created_at"])] = random.choice(choices)


def _containers(node):
    if isinstance(node, dict | list):
        yield node
        for item in node.values() if isinstance(node, dict) else node:
            yield from _containers(item)


def _value(schema, random, rare):
    match schema["type"]:
        case "ref":
            return _value(definition(schema["ref"]), random, rare)
        case "object":
            return {
                key: _value(field, random, rare)
                for key, field in schema["properties"].items()
                if key in schema.get("required", ())
                or (random.random() < 0.3 and (rare or field["type"] not in ("blob", "union")))
            }
        case "array":
            count = random.randint(schema.get("minLength", 0), 2)
            return [_value(schema["items"], random, rare) for _ in range(count)]
        case "union":
            return record(random.choice(schema["refs"]), random)
        case "blob":
            return {"$type": "blob", "ref": {"$link": CID}, "mimeType": "image/png", "size": 1}
        case "boolean":
            return random.random() < 0.5
        case "integer":
            bounds = [schema.get("minimum", 1 - 2**53), schema.get("maximum", 2**53 - 1)]
            return random.choice(bounds)
    if "format" in schema:
        return FORMATTED[schema["format"]]
    letter = random.choice('aaaaaaµ脑🧠"\\\x01')
    room = min(schema.get("maxLength", 9), schema.get("maxGraphemes", 128), 128)
    return letter * random.choice([1, room // len(letter.encode())])
