"""Plans: plain data, computed from shapes and strides alone. Nothing here touches memory."""
