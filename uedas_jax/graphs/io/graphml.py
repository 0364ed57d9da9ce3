"""GraphML. networkx's parser drops nested graphs and some defaults, so this reads the XML itself."""

from xml.etree import ElementTree

from uedas_jax.checks import InputError
from uedas_jax.graphs.io.attributed import Edge, attributed_listing
from uedas_jax.graphs.listing import Listing


def read_graphml(text: str, weight: str | None) -> Listing:
    try:
        root = ElementTree.fromstring(text.lstrip())
    except ElementTree.ParseError as error:
        raise InputError(f"not valid GraphML: {error}") from None
    space, _, kind = root.tag.rpartition("}")
    if kind != "graphml":
        raise InputError(f"this is XML of the kind <{kind}>, not GraphML; save the graph as GraphML")
    space += "}" if space else ""
    graphs = list(root.iter(f"{space}graph"))
    if len(graphs) != 1:
        raise InputError(f"this holds {len(graphs)} graphs, nested or side by side; save one flat graph")
    for tag in ("hyperedge", "locator"):
        if next(root.iter(space + tag), None) is not None:
            raise InputError(f"a <{tag}> cannot be read; only plain nodes and edges can")
    keys = [key for key in root.findall(f"{space}key") if key.get("for", "all") in ("edge", "all")]
    names = {key.get("id"): key.get("attr.name") or key.get("id", "") for key in keys}
    defaults = {names[key.get("id")]: value for key in keys if (value := key.findtext(f"{space}default"))}
    ids = dict.fromkeys(_required(node, "id") for node in graphs[0].iter(f"{space}node"))
    positions = {name: i for i, name in enumerate(ids)}
    edges: list[Edge] = []
    for edge in graphs[0].iter(f"{space}edge"):
        u, v = (positions.setdefault(_required(edge, end), len(positions)) for end in ("source", "target"))
        # Some programs write <edge weight="3">.
        own = defaults | {name: value for name, value in edge.items() if name not in ("source", "target")}
        for data in edge.findall(f"{space}data"):
            own[names.get(data.get("key")) or _required(data, "key")] = data.text or ""
        edges.append((u, v, own))
    return attributed_listing(tuple(positions), edges, weight)


def _required(element: ElementTree.Element, name: str) -> str:
    if (value := element.get(name)) is None:
        raise InputError(f"not valid GraphML: a <{element.tag.rpartition('}')[2]}> has no {name}")
    return value
