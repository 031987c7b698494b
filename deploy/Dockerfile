# One image serves every role. Build it from the repository's root: docker build -f deploy/Dockerfile .
FROM python:3.11-slim-bookworm AS build
ARG TORCH_INDEX=https://download.pytorch.org/whl/cpu
WORKDIR /src
COPY requirements.lock ./
COPY deploy/install.sh deploy/
RUN sh deploy/install.sh torch /opt/sealroom
COPY . ./
RUN sh deploy/install.sh sealroom /opt/sealroom

FROM python:3.11-slim-bookworm
COPY --from=build /opt/sealroom /opt/sealroom
COPY deploy/mount-points.sh /opt/
RUN sh /opt/mount-points.sh /srv/sealroom
# The roles' user IDs have no account, and torch asks for a user's name.
ENV PATH=/opt/sealroom/bin:$PATH HOME=/tmp USER=sealroom PYTHONUNBUFFERED=1
USER 10000:10000
CMD ["sealroom", "--help"]
