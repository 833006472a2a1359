"""What measures ebll_ros. It imports the product, and only `ebll bench` imports it."""
