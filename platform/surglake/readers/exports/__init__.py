"""What annotation tools and `labels export` write. Each format's module turns a file into `Track`s."""
