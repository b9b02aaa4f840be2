"""Views: a trace or plan becomes a scene, and a scene becomes a widget, a figure or a page."""
