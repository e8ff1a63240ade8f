"""Teams with a shared reward, from lbforaging and mpe2."""
