from django import template
from django.template import RequestContext

from cytoplatform import manual, navigation

register = template.Library()
register.filter(navigation.list_title)


@register.simple_tag(takes_context=True)
def help_url(context: RequestContext) -> str:
    return manual.help_url(context["request"], context.flatten())  # type: ignore[arg-type]
