"""The one library that templates load. Its tags live in scheduling.views.ui, a file for each job."""

from django import template

from scheduling.views.ui import blocks, charts, formats, icons, links, marks, outcomes

register = template.Library()
for module in (blocks, charts, formats, icons, links, marks, outcomes):
    register.tags.update(module.register.tags)
    register.filters.update(module.register.filters)
