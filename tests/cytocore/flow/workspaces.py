"""Small workspaces, written as FlowJo 10 writes them."""

from urllib.parse import quote


def rectangle(sides, inside=1):
    def dimension(name, low, high):
        bounds = "".join(f' gating:{side}="{at}"' for side, at in (("min", low), ("max", high)) if at is not None)
        return f'<gating:dimension{bounds}><data-type:fcs-dimension data-type:name="{name}"/></gating:dimension>'

    dimensions = "".join(dimension(name, *pair) for name, pair in sides.items())
    return f'<gating:RectangleGate eventsInside="{inside}">{dimensions}</gating:RectangleGate>'


def polygon(channels, corners, quadrant=-1):
    dimensions = "".join(
        f'<gating:dimension><data-type:fcs-dimension data-type:name="{name}"/></gating:dimension>' for name in channels
    )
    vertices = "".join(
        f'<gating:vertex><gating:coordinate value="{x}"/><gating:coordinate value="{y}"/></gating:vertex>'
        for x, y in corners
    )
    return f'<gating:PolygonGate quadId="{quadrant}" gateResolution="256">{dimensions}{vertices}</gating:PolygonGate>'


def population(name, gate, *children, count=-1):
    below = f"<Subpopulations>{''.join(children)}</Subpopulations>"
    return f'<Population name="{name}" count="{count}"><Gate>{gate}</Gate>{below}</Population>'


def sample(path, *populations, spillover=None, key=1, scale=None, keywords=None, matrix_kind=""):
    """Its axes run from 0 to 1,024, and its clock twice as fast as the file's. FL1 spills into FL2."""
    matrix = ""
    if spillover is not None:
        rows = (
            f'<transforms:spillover data-type:parameter="{dye}">'
            f'<transforms:coefficient data-type:parameter="FL1-A" transforms:value="{first}"/>'
            f'<transforms:coefficient data-type:parameter="FL2-A" transforms:value="{second}"/></transforms:spillover>'
            for dye, first, second in (("FL1-A", 1, spillover), ("FL2-A", 0, 1))
        )
        matrix = (
            f'<transforms:spilloverMatrix prefix="Comp-" {matrix_kind}>{"".join(rows)}</transforms:spilloverMatrix>'
        )
    linear = 'linear transforms:minRange="0" transforms:maxRange="1024" gain="{}"'.format
    biex = 'biex transforms:maxRange="1024" transforms:neg="0" transforms:width="-10" transforms:pos="3"'
    axes = {"FL1-A": scale or linear(1), "FL2-A": scale or linear(1), "Comp-FL1-A": biex, "Time": linear(0.2)}
    scales = "".join(
        f'<transforms:{axis}><data-type:parameter data-type:name="{name}"/></transforms:{axis.split()[0]}>'
        for name, axis in axes.items()
    )
    keywords = {"$TIMESTEP": 0.1} | (keywords or {})
    stated = "".join(f'<Keyword name="{name}" value="{value}"/>' for name, value in keywords.items())
    return (
        f'<Sample><DataSet uri="file:/C:/lab/{quote(path)}" sampleID="{key}"/>{matrix}'
        f"<Transformations>{scales}</Transformations><Keywords>{stated}</Keywords>"
        f'<SampleNode name="{path.rpartition("/")[2]}" sampleID="{key}">'
        f"<Subpopulations>{''.join(populations)}</Subpopulations></SampleNode></Sample>"
    )


def workspace(*samples, groups=None):
    nodes = "".join(
        f'<GroupNode><Group name="{name}"><SampleRefs>'
        + "".join(f'<SampleRef sampleID="{key}"/>' for key in keys)
        + "</SampleRefs></Group></GroupNode>"
        for name, keys in (groups or {}).items()
    )
    return f"<Workspace><Groups>{nodes}</Groups><SampleList>{''.join(samples)}</SampleList></Workspace>".encode()
