# The two-bank demo. `docker compose up` leaves scores and report.html in ./compose-demo.
name: veilboost-demo

x-container: &container
  build: .
  init: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-task: &task
  <<: *container
  healthcheck:
    disable: true

services:
  # Knows who defaulted. It dials south-bank, and takes no connection from outside.
  north-bank:
    <<: *container
    entrypoint: [sh, /opt/demo/bank.sh]
    command: [initiator, north-bank, south-bank, "127.0.0.1:7443", "127.0.0.1:7443", /srv/cards]
    volumes:
      - north-bank:/var/lib/veilboost
      - cards:/srv/cards

  # Knows how many of the same people use their cards.
  south-bank:
    <<: *container
    entrypoint: [sh, /opt/demo/bank.sh]
    command: [participant, south-bank, north-bank, "0.0.0.0:7443", "south-bank:7443", /srv/cards]
    volumes:
      - south-bank:/var/lib/veilboost
      - cards:/srv/cards

  # north-bank's operator, on north-bank's machine.
  modeller:
    <<: *task
    entrypoint: [sh, /opt/demo/model.sh]
    command: [/srv/results]
    network_mode: service:north-bank
    volumes:
      - north-bank:/var/lib/veilboost
      - results:/srv/results
    depends_on:
      north-bank: {condition: service_healthy}
      south-bank: {condition: service_healthy}

  # Only root can give files to the host's user, whose uid the image cannot know. This container
  # has no network and neither bank's volume.
  results:
    <<: *task
    entrypoint: [sh, /opt/demo/deliver.sh]
    command: [/srv/results, /host/compose-demo, /host/docker-compose.yml]
    user: "0:0"
    cap_add: [CHOWN, DAC_OVERRIDE]
    network_mode: none
    volumes:
      - results:/srv/results:ro
      - ./compose-demo:/host/compose-demo:z
      - ./docker-compose.yml:/host/docker-compose.yml:ro,z
    depends_on:
      modeller: {condition: service_completed_successfully}

volumes:
  north-bank:
  south-bank:
  # Public cards only. Real organisations send these to each other.
  cards:
  results:
